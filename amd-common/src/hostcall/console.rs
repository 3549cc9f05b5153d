//! Where device `printf` goes.

/// One of the two streams that a kernel can print to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error, which failed assertions use.
    Error,
}

/// A destination for kernels' output.
pub trait Console {
    /// Writes the whole text of one `printf` call, and says whether that worked.
    fn write(&mut self, stream: Stream, text: &[u8]) -> bool;

    /// Pushes out whatever `write` has buffered.
    fn flush(&mut self);
}

/// The C library's `stdout` and `stderr`, so that output stays in order with the host's `printf`.
#[derive(Debug, Default)]
pub struct Stdio {
    unflushed: Vec<Stream>,
}

impl Console for Stdio {
    fn write(&mut self, stream: Stream, text: &[u8]) -> bool {
        if !self.unflushed.contains(&stream) {
            self.unflushed.push(stream);
        }
        // SAFETY: the pointer and length are a slice's, and the C library locks its stream.
        unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), c_stream(stream)) == text.len() }
    }

    fn flush(&mut self) {
        for stream in self.unflushed.drain(..) {
            // SAFETY: it is one of the C library's own streams.
            unsafe { libc::fflush(c_stream(stream)) };
        }
    }
}

fn c_stream(stream: Stream) -> *mut libc::FILE {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
        static mut stderr: *mut libc::FILE;
    }
    // SAFETY: the C library sets both before any of our code runs.
    unsafe { if stream == Stream::Out { stdout } else { stderr } }
}
