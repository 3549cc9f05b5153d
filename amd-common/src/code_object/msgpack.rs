//! A cursor over MessagePack that borrows its strings and skips what it is not asked for.

use rmp::{Marker, decode};

use super::CodeError;

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Calls `field` with each key of a map; `field` consumes the value.
    pub fn map(
        &mut self,
        mut field: impl FnMut(&mut Self, &'a [u8]) -> Result<(), CodeError>,
    ) -> Result<(), CodeError> {
        let len = decode::read_map_len(&mut self.0).map_err(|_| expected("a map"))?;
        (0..len).try_for_each(|_| {
            let key = self.text()?;
            field(self, key)
        })
    }

    /// Calls `element` to consume each element of an array.
    pub fn array(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<(), CodeError>,
    ) -> Result<(), CodeError> {
        let len = decode::read_array_len(&mut self.0).map_err(|_| expected("an array"))?;
        (0..len).try_for_each(|_| element(self))
    }

    /// A string's bytes, not checked to be UTF-8.
    pub fn text(&mut self) -> Result<&'a [u8], CodeError> {
        let len = decode::read_str_len(&mut self.0).map_err(|_| expected("a string"))?;
        self.take(len.into())
    }

    pub fn string(&mut self) -> Result<String, CodeError> {
        String::from_utf8(self.text()?.into()).map_err(|_| expected("UTF-8 text"))
    }

    pub fn u32(&mut self) -> Result<u32, CodeError> {
        decode::read_int(&mut self.0).map_err(|_| expected("a 32-bit number"))
    }

    /// A flag, which LLVM writes sometimes as a boolean and sometimes as a number.
    pub fn flag(&mut self) -> Result<bool, CodeError> {
        match self.0.first().copied().map(Marker::from_u8) {
            Some(marker @ (Marker::True | Marker::False)) => {
                self.skip().map(|()| marker == Marker::True)
            }
            _ => Ok(self.u32()? != 0),
        }
    }

    /// Steps over one value. It counts instead of recursing, so nesting has no limit.
    pub fn skip(&mut self) -> Result<(), CodeError> {
        use Marker::*;
        let mut values = 1u64;
        while values > 0 {
            let (children, bytes) = match Marker::from_u8(self.take(1)?[0]) {
                FixPos(_) | FixNeg(_) | Null | True | False => (0, 0),
                FixStr(len) => (0, len.into()),
                U8 | I8 => (0, 1),
                U16 | I16 => (0, 2),
                U32 | I32 | F32 => (0, 4),
                U64 | I64 | F64 => (0, 8),
                Str8 | Bin8 => (0, self.length(1)?),
                Str16 | Bin16 => (0, self.length(2)?),
                Str32 | Bin32 => (0, self.length(4)?),
                FixArray(len) => (len.into(), 0),
                Array16 => (self.length(2)?, 0),
                Array32 => (self.length(4)?, 0),
                FixMap(len) => (2 * u64::from(len), 0),
                Map16 => (2 * self.length(2)?, 0),
                Map32 => (2 * self.length(4)?, 0),
                _ => return Err(expected("a standard MessagePack value")),
            };
            self.take(bytes)?;
            values = values.saturating_add(children) - 1;
        }
        Ok(())
    }

    fn length(&mut self, width: u64) -> Result<u64, CodeError> {
        Ok(self.take(width)?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)))
    }

    #[inline]
    fn take(&mut self, len: u64) -> Result<&'a [u8], CodeError> {
        self.0.split_off(..len as usize).ok_or_else(|| expected("the end of a value"))
    }
}

#[cold]
fn expected(what: &str) -> CodeError {
    CodeError::corrupt(format_args!("its metadata lacks {what} where one is expected"))
}
