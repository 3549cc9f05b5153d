//! Reassembles `printf` messages, which arrive seven words at a time.

use super::{HostcallError, MAX_PRINTF_BYTES, Slot};

// The first word of each part is a descriptor.
const BEGIN: u64 = 1;
const END: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

/// The messages that lanes have begun and not ended.
#[derive(Default)]
pub(super) struct Messages {
    /// Indexed by id. Buffers are kept for reuse.
    messages: Vec<Message>,
    unused_ids: Vec<usize>,
}

#[derive(Default)]
struct Message {
    bytes: Vec<u8>,
    open: bool,
}

pub(super) enum Progress<'a> {
    /// More is to come; the lane gets this descriptor back.
    Partial(u64),
    Complete(&'a [u8]),
    /// The message has ended, but was over [`MAX_PRINTF_BYTES`].
    TooLong,
}

impl Messages {
    pub fn append(
        &mut self,
        [descriptor, data @ ..]: &Slot,
    ) -> Result<Progress<'_>, HostcallError> {
        let id =
            if descriptor & BEGIN != 0 { self.begin() } else { (descriptor >> ID_SHIFT) as usize };
        let message = self.messages.get_mut(id).filter(|message| message.open);
        let message = message.ok_or(HostcallError::UnknownMessage)?;
        if message.bytes.len() <= MAX_PRINTF_BYTES {
            let words = &data[..(descriptor >> LENGTH_SHIFT & 7) as usize];
            message.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        }
        if descriptor & END == 0 {
            let flags = descriptor & ((1 << ID_SHIFT) - 1) & !BEGIN;
            return Ok(Progress::Partial((id as u64) << ID_SHIFT | flags));
        }
        message.open = false;
        self.unused_ids.push(id);
        Ok(match &message.bytes {
            bytes if bytes.len() > MAX_PRINTF_BYTES => Progress::TooLong,
            bytes => Progress::Complete(bytes),
        })
    }

    fn begin(&mut self) -> usize {
        let id = self.unused_ids.pop().unwrap_or_else(|| {
            self.messages.push(Message::default());
            self.messages.len() - 1
        });
        let message = &mut self.messages[id];
        message.bytes.clear();
        message.bytes.shrink_to(4096);
        message.open = true;
        id
    }
}
