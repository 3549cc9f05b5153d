//! What is to be compiled.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Serialize;
use serde_bytes::ByteBuf;

/// HIP source, with all that goes into compiling it but the target.
#[derive(Clone, Debug, Serialize)]
pub struct Source {
    /// The file's path, or what diagnostics call the text.
    pub(crate) name: OsString,
    pub(crate) text: Option<ByteBuf>,
    pub(crate) headers: Vec<(OsString, ByteBuf)>,
    pub(crate) name_expressions: Vec<String>,
    pub(crate) options: Vec<OsString>,
}

impl Source {
    /// A file, compiled as `hipcc --genco` would: as C++17 with the installed HIP and C++ headers,
    /// and leaving out any host code. It need not include `hip/hip_runtime.h`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let name = path.into().into();
        Self {
            name,
            text: None,
            headers: Vec::new(),
            name_expressions: Vec::new(),
            options: Vec::new(),
        }
    }

    /// Text, compiled as hiprtc would: with its built-in header, which is several times faster.
    pub fn text(name: impl Into<OsString>, text: impl Into<Vec<u8>>) -> Self {
        Self { text: Some(ByteBuf::from(text)), ..Self::file(name.into()) }
    }

    /// Adds options for clang, such as `-DSIZE=4`, `-Iinclude` or `-O2`. The default is `-O3`.
    pub fn options(mut self, options: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }

    /// Adds a header that the source can include by `name`.
    pub fn header(mut self, name: impl Into<OsString>, text: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), ByteBuf::from(text)));
        self
    }

    /// Names a kernel or variable in C++, as in `fill<float>` or `&space::table`. This instantiates a
    /// template, and [`Compiled::lowered_name`](crate::Compiled::lowered_name) gives the symbol.
    pub fn name_expression(mut self, expression: impl Into<String>) -> Self {
        self.name_expressions.push(expression.into());
        self
    }

    /// Whether the result is bitcode that still has to be linked.
    pub fn is_relocatable(&self) -> bool {
        let last =
            self.options.iter().rfind(|&option| option == "-fgpu-rdc" || option == "-fno-gpu-rdc");
        last.is_some_and(|option| option == "-fgpu-rdc")
    }
}
