// The polynomial of Abramowitz and Stegun, 26.2.17.
__device__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

extern "C" __global__ void black_scholes(int n, float rate, float volatility, const float *spots,
                                         const float *strikes, const float *years, float *calls, float *puts) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float spot = spots[i], strike = strikes[i], t = years[i];
    float spread = volatility * sqrtf(t);
    float d1 = (logf(spot / strike) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
    float discounted = strike * expf(-rate * t);
    calls[i] = spot * n1 - discounted * n2;
    puts[i] = discounted * (1.0f - n2) - spot * (1.0f - n1);
}

__device__ unsigned rotate_left(unsigned x, int bits) { return x << bits | x >> (32 - bits); }

// MurmurHash3 (32 bits) of each 64-bit key, chained `rounds` times through the seed.
extern "C" __global__ void murmur(int n, int rounds, const uint2 *keys, unsigned *hashes) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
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
