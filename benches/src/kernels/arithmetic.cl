// The polynomial of Abramowitz and Stegun, 26.2.17.
float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

__kernel void black_scholes(int n, float rate, float volatility, __global const float *spots,
                            __global const float *strikes, __global const float *years, __global float *calls,
                            __global float *puts) {
    int i = get_global_id(0);
    if (i >= n) return;
    float spot = spots[i], strike = strikes[i], t = years[i];
    float spread = volatility * sqrt(t);
    float d1 = (log(spot / strike) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
    float discounted = strike * exp(-rate * t);
    calls[i] = spot * n1 - discounted * n2;
    puts[i] = discounted * (1.0f - n2) - spot * (1.0f - n1);
}

unsigned rotate_left(unsigned x, int bits) { return x << bits | x >> (32 - bits); }

// MurmurHash3 (32 bits) of each 64-bit key, chained `rounds` times through the seed.
__kernel void murmur(int n, int rounds, __global const uint2 *keys, __global unsigned *hashes) {
    int i = get_global_id(0);
    if (i >= n) return;
    uint2 key = keys[i];
    unsigned h = 0;
    for (int round = 0; round < rounds; round++) {
        h ^= rotate_left(key.x * 0xcc9e2d51u, 15) * 0x1b873593u;
        h = rotate_left(h, 13) * 5u + 0xe6546b64u;
        h ^= rotate_left(key.y * 0xcc9e2d51u, 15) * 0x1b873593u;
        h = rotate_left(h, 13) * 5u + 0xe6546b64u;
        h ^= 8u;
        h = (h ^ h >> 16) * 0x85ebca6bu;
        h = (h ^ h >> 13) * 0xc2b2ae35u;
        h ^= h >> 16;
    }
    hashes[i] = h;
}
