//! Formats a device `printf` exactly as the host's would, by handing each conversion to `snprintf`.
//!
//! A conversion is rebuilt from its parsed parts first, so the C library never sees text that would
//! make it read or write anything but the one value that it is given.

use std::ffi::{CStr, c_char, c_int};
use std::io::Write;

use smallvec::SmallVec;

use super::MAX_PRINTF_BYTES;

/// Appends the text for `message`: a format and then its arguments, each padded to 8 bytes. Like
/// AMD's runtime, it stops quietly at the first conversion with no argument. Returns `None` if the
/// message has no format, or the text would be too long.
pub(super) fn format(message: &[u8], text: &mut Vec<u8>) -> Option<()> {
    let mut arguments = Arguments(message);
    let mut rest = arguments.string()?.to_bytes();
    loop {
        text.extend_from_slice(take_while(&mut rest, |byte| byte != b'%'));
        if rest.is_empty() {
            return Some(());
        }
        match convert(&mut rest, &mut arguments, text) {
            Ok(()) => {}
            Err(Stop::NoArgument) => return Some(()),
            Err(Stop::Failed) => return None,
        }
    }
}

enum Stop {
    NoArgument,
    Failed,
}

struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    fn word(&mut self) -> Result<u64, Stop> {
        let (word, rest) = self.0.split_first_chunk().ok_or(Stop::NoArgument)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    /// A string travels as its text, not as a pointer.
    fn string(&mut self) -> Option<&'a CStr> {
        let string = CStr::from_bytes_until_nul(self.0).ok()?;
        self.0 = self.0.get((string.count_bytes() + 1).next_multiple_of(8)..)?;
        Some(string)
    }
}

/// Consumes the conversion at the start of `format`, and appends its text.
fn convert(format: &mut &[u8], arguments: &mut Arguments, text: &mut Vec<u8>) -> Result<(), Stop> {
    let start = *format;
    *format = &start[1..];
    let mut spec = SmallVec::<[u8; 32]>::from_slice(b"%");
    spec.extend_from_slice(take_while(format, |byte| b"-+ #0'".contains(&byte)));
    // A negative width is the `-` flag and a width; a negative precision is none at all.
    if let Some(width) = number(format, arguments)?.filter(|&width| width != 0) {
        write!(spec, "{width}").map_err(|_| Stop::Failed)?;
    }
    if let Some(rest) = format.strip_prefix(b".") {
        *format = rest;
        if let precision @ 0.. = number(format, arguments)?.unwrap_or(0) {
            write!(spec, ".{precision}").map_err(|_| Stop::Failed)?;
        }
    }
    let length = take_while(format, |byte| b"hljztLq".contains(&byte));
    let conversion = *format.split_off_first().ok_or(Stop::Failed)?;

    // Device `long double` is `double`, and strings always travel as bytes: neither takes a length.
    let (length, value): (&[u8], _) = match (conversion, length) {
        (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', b"" | b"h" | b"hh") | (b'c', b"" | b"l") => {
            (length, Value::Int(arguments.word()? as c_int))
        }
        (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', _) => (b"ll", Value::Wide(arguments.word()?)),
        (b'p', _) => (b"", Value::Wide(arguments.word()?)),
        (b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G', _) => {
            (b"", Value::Double(f64::from_bits(arguments.word()?)))
        }
        (b's', _) => (b"", Value::String(arguments.string().ok_or(Stop::NoArgument)?)),
        (b'n', _) => return arguments.word().map(drop),
        (other, _) => {
            let unknown = &start[..start.len() - format.len()];
            text.extend_from_slice(if other == b'%' { b"%" } else { unknown });
            return Ok(());
        }
    };
    spec.extend_from_slice(length);
    spec.extend_from_slice(&[conversion, 0]);
    append(text, spec.as_ptr().cast(), value)
}

/// Consumes a width or precision, if there is one. The limit keeps `snprintf` quick.
fn number(format: &mut &[u8], arguments: &mut Arguments) -> Result<Option<i64>, Stop> {
    let value = if let Some(rest) = format.strip_prefix(b"*") {
        *format = rest;
        i64::from(arguments.word()? as c_int)
    } else {
        match take_while(format, |byte| byte.is_ascii_digit()) {
            [] => return Ok(None),
            digits => digits.iter().fold(0i64, |value, digit| {
                value.saturating_mul(10).saturating_add((digit - b'0').into())
            }),
        }
    };
    if value.unsigned_abs() > MAX_PRINTF_BYTES as u64 { Err(Stop::Failed) } else { Ok(Some(value)) }
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Int(c_int),
    Wide(u64),
    Double(f64),
    String(&'a CStr),
}

/// Appends `value`, formatted by the one conversion in `spec`, which `convert` built for its type.
fn append(text: &mut Vec<u8>, spec: *const c_char, value: Value) -> Result<(), Stop> {
    let mut room = 64;
    loop {
        text.reserve(room);
        let spare = text.spare_capacity_mut();
        let (place, size) = (spare.as_mut_ptr().cast(), spare.len());
        // SAFETY: `spec` ends with NUL and takes exactly one argument, of the type that it gets.
        let needed = unsafe {
            match value {
                Value::Int(value) => libc::snprintf(place, size, spec, value),
                Value::Wide(value) => libc::snprintf(place, size, spec, value),
                Value::Double(value) => libc::snprintf(place, size, spec, value),
                Value::String(value) => libc::snprintf(place, size, spec, value.as_ptr()),
            }
        };
        let needed = usize::try_from(needed).map_err(|_| Stop::Failed)?;
        if text.len() + needed > MAX_PRINTF_BYTES {
            return Err(Stop::Failed);
        }
        if needed < size {
            // SAFETY: `snprintf` wrote that many bytes into the spare capacity.
            unsafe { text.set_len(text.len() + needed) };
            return Ok(());
        }
        room = needed + 1;
    }
}

fn take_while<'a>(bytes: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let count = bytes.iter().take_while(|&&byte| wanted(byte)).count();
    let taken;
    (taken, *bytes) = bytes.split_at(count);
    taken
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn padded(string: &str) -> Vec<u8> {
        let mut bytes = string.as_bytes().to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
        bytes
    }

    /// Device code widens a 32-bit argument with zeroes.
    fn int(value: i32) -> Vec<u8> {
        long(value.cast_unsigned().into())
    }

    fn long(value: i64) -> Vec<u8> {
        value.to_le_bytes().into()
    }

    fn double(value: f64) -> Vec<u8> {
        value.to_le_bytes().into()
    }

    fn printed(text: &str, arguments: &[Vec<u8>]) -> Option<String> {
        let mut out = Vec::new();
        format(&[padded(text), arguments.concat()].concat(), &mut out)?;
        Some(String::from_utf8(out).unwrap())
    }

    #[test]
    fn prints_what_c_prints() {
        let check = |text, arguments: &[_], expected: &str| {
            assert_eq!(printed(text, arguments).as_deref(), Some(expected), "{text}");
        };
        check("%d %u %hhd %#x", &[int(-1), int(-1), int(200), int(255)], "-1 4294967295 -56 0xff");
        check("%ld %zu %llX", &[long(-2), long(1 << 40), long(171)], "-2 1099511627776 AB");
        check("%+08.2f %Le %g", &[1.5, 0.25, 1e20].map(double), "+0001.50 2.500000e-01 1e+20");
        check("%c%% %p %p", &[int(65), long(0x1234), long(0)], "A% 0x1234 (nil)");
        check("[%*d] [%*d] [%0*d]", &[4, 1, -4, 2, 3, 7].map(int), "[   1] [2   ] [007]");
        check("%.*f %.f", &[int(-1), double(0.5), double(2.0)], "0.500000 2");
        check("%y %n%d", &[long(8), int(3)], "%y 3");
        check("%100d", &[int(1)], &format!("{:>100}", 1));
    }

    #[test]
    fn steps_over_a_string_by_its_stored_length() {
        let arguments = [padded("ab"), padded("sixteen letters!"), padded(""), int(7)];
        assert_eq!(printed("%10s|%.2s|%s|%d", &arguments).unwrap(), "        ab|si||7");
    }

    #[test]
    fn stops_at_a_missing_argument_and_refuses_huge_text() {
        assert_eq!(printed("%d and %s!", &[int(1)]).unwrap(), "1 and ");
        assert_eq!(printed("%*d", &[int(i32::MAX), int(1)]), None);
        assert_eq!(printed("%99999999999999999999999d", &[int(1)]), None);
    }

    #[test]
    fn random_formats_give_bounded_text() {
        let mut rng = StdRng::seed_from_u64(1);
        let alphabet = b"%%%%-+#0129.*$hlLdsnfcpxm a";
        for _ in 0..20_000 {
            let text: String =
                (0..7).map(|_| *alphabet.choose(&mut rng).unwrap() as char).collect();
            let mut out = Vec::new();
            let arguments = [0; 3].map(|_| int(rng.random_range(-99..99))).concat();
            format(&[padded(&text), arguments].concat(), &mut out);
            assert!(out.len() < 100_100, "{text}");
        }
    }
}
