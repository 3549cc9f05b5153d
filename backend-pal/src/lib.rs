//! The PAL-style backend: command buffers, queues and fences over translated code.
