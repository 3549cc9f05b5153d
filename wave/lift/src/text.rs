//! The machine code that a kernel can reach. An *offset* counts through its own code object, then through each library.

use std::ops::Range;

use wave_decode::{DecodeError, Inst, Isa, WaveSize};

use crate::Source;

/// One code object.
struct Part<'a> {
    /// The offset of its first byte.
    start: u32,
    /// The offsets of its executable bytes.
    code: Range<u32>,
    image: &'a [u8],
    /// See [`Library::distance`](crate::Library::distance).
    distance: u64,
    functions: &'a [u32],
}

pub(crate) struct Text<'a> {
    isa: Isa,
    wave_size: WaveSize,
    parts: Vec<Part<'a>>,
}

impl<'a> Text<'a> {
    /// `None` if some code lies outside its image, or all of it is more than 2 GiB.
    pub(crate) fn new(source: &Source<'a>, isa: Isa, wave_size: WaveSize) -> Option<Text<'a>> {
        let libraries = source
            .libraries
            .iter()
            .map(|library| (library.image, &library.code, library.distance, library.functions));
        let mut parts: Vec<Part<'a>> = Vec::new();
        for (image, code, distance, functions) in
            [(source.image, &source.code, 0, &[][..])].into_iter().chain(libraries)
        {
            image.get(code.clone())?;
            let start = parts.last().map_or(0, |part| part.code.end.next_multiple_of(4));
            let offset =
                |inside: usize| Some(i32::try_from(start as usize + inside).ok()?.cast_unsigned());
            parts.push(Part {
                start,
                code: offset(code.start)?..offset(code.end)?,
                image,
                distance,
                functions,
            });
        }
        Some(Text { isa, wave_size, parts })
    }

    fn part(&self, offset: u32) -> &Part<'a> {
        &self.parts[self.parts.partition_point(|part| part.start <= offset) - 1]
    }

    /// The offsets in the kernel's own code object at which a word has `top` as its highest byte.
    pub(crate) fn words_ending_in(&self, top: u8) -> impl Iterator<Item = u32> {
        let Part { code, image, .. } = &self.parts[0];
        code.clone().step_by(4).filter(move |&offset| image.get(offset as usize + 3) == Some(&top))
    }

    pub(crate) fn library_functions(&self) -> impl Iterator<Item = u32> {
        self.parts
            .iter()
            .flat_map(|part| part.functions.iter().map(|function| part.start + function))
    }

    /// The address that `offset` stands for, less that of the kernel's own code object.
    pub(crate) fn distance(&self, offset: u32) -> u64 {
        let part = self.part(offset);
        part.distance.wrapping_add((offset - part.start).into())
    }

    pub(crate) fn holds_code_at(&self, offset: u32) -> bool {
        self.part(offset).code.contains(&offset) && offset.is_multiple_of(4)
    }

    pub(crate) fn decode(&self, offset: u32) -> Result<Inst, DecodeError> {
        let Part { start, code, image, .. } = self.part(offset);
        let bytes = image.get((offset - start) as usize..(code.end - start) as usize);
        wave_decode::decode(self.isa, self.wave_size, bytes.unwrap_or_default())
    }
}
