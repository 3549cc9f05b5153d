//! The null backend, over the comgr that the machine has.

mod cache;
mod link;

use backend_null::{CompileError, Compiled, Config, NullBackend, NullDevice, Source, TargetId};

fn backend() -> NullBackend {
    NullBackend::new(Config { cache_dir: None, ..Config::default() })
}

fn gfx90a() -> NullDevice {
    backend().device("gfx90a".parse().unwrap())
}

/// The names of the kernels in a code object for gfx90a.
fn kernels(compiled: &Compiled) -> Vec<String> {
    let kernels = gfx90a().load(&compiled.fat_binary().unwrap()).unwrap().kernels().unwrap();
    kernels.iter().map(|kernel| kernel.metadata().name.clone()).collect()
}

#[test]
fn one_source_compiles_for_every_target_that_comgr_knows() {
    let source = Source::text(
        "k",
        "__global__ void k(float *x) { x[threadIdx.x] = sinf(*x) + __shfl_xor(*x, 1); }",
    );
    let is_comgr_3 = backend().compiler_status().unwrap().starts_with("comgr 3");
    let old = ["gfx906", "gfx90a:xnack+", "gfx90a:sramecc-:xnack-", "gfx1030"];
    for name in old.into_iter().chain(["gfx942", "gfx1100", "gfx1201"]) {
        let device = backend().device(name.parse().unwrap());
        match device.compile(&source) {
            Err(CompileError::UnsupportedTarget { .. }) if !is_comgr_3 && !old.contains(&name) => {}
            compiled => {
                let module = device.load(&compiled.unwrap().fat_binary().unwrap()).unwrap();
                assert_eq!(module.code().target().to_string(), name);
                assert_eq!(
                    module.kernels().unwrap()[0].metadata().wave_size,
                    device.info().wave_size
                );
            }
        }
    }
}

#[test]
fn several_targets_take_turns_where_there_are_threads() {
    let targets: [TargetId; 3] = ["gfx906", "gfx1030", "gfx906"].map(|name| name.parse().unwrap());
    let mut last = None;
    let build =
        backend().compile_all(&Source::text("k", "__global__ void k() {}"), &targets, |progress| {
            last = Some((progress.finished, progress.total));
        });
    let bundle =
        amd_common::code_object::FatBinary::parse(build.unwrap().compressed_bundle().unwrap())
            .unwrap();
    assert_eq!((bundle.targets().collect::<Vec<_>>(), last), (targets[..2].into(), Some((2, 2))));
}

#[test]
fn name_expressions_give_symbols_in_code_and_in_bitcode() {
    let text = "namespace a { template <class T, int N> __global__ void k(T *) {} __constant__ int c = 1; }
        static __global__ void hidden() {}
        __global__ void twice(int) {} __global__ void twice(float) {}
        extern \"C\" __global__ void plain() {} // no line end";
    let names = [
        ("a::k<float, 2 * 2>", "_ZN1a1kIfLi4EEEvPT_"),
        ("&a::c", "_ZN1a1cE"),
        ("static_cast<void (*)(float)>(twice)", "_Z5twicef"),
        ("&plain", "plain"),
        ("hidden", "_ZL6hiddenv"),
    ];
    let source = names
        .iter()
        .fold(Source::text("k", text), |source, (name, _)| source.name_expression(*name));
    for option in ["-O3", "-O0", "-fgpu-rdc"] {
        let compiled =
            gfx90a().compile(&source.clone().options([option, "-Wall", "-Werror"])).unwrap();
        for (expression, symbol) in names {
            // With `-fgpu-rdc`, a static name gets a suffix that is the unit's own.
            assert!(
                compiled.lowered_name(expression).unwrap().starts_with(symbol),
                "{expression} {option}"
            );
        }
        assert_eq!(
            (compiled.lowered_name("plain"), compiled.lowered_name("other")),
            (Some("plain"), None)
        );
    }
    let error = gfx90a().compile(&Source::text("k", text).name_expression("absent")).unwrap_err();
    assert!(error.log().starts_with("name expressions:1:"), "{}", error.log());
}

#[test]
fn headers_in_memory_keep_their_names() {
    let source = Source::text(
        "a \"b\"\\.cu",
        "\u{feff}#include <hip/hip_runtime.h>\r\n#include \"../../up.h\"\r\n#warning here\r\n",
    )
    .header("../../up.h", "#include <sub/deep é.h>\n")
    .header("sub/deep é.h", "\u{feff}extern \"C\" __global__ void deep() {}\n#warning there");
    let compiled = gfx90a().compile(&source).unwrap();
    assert_eq!(kernels(&compiled), ["deep"]);
    for place in ["a \"b\"\\.cu:3:2: warning: here", "sub/deep é.h:2:2: warning: there"] {
        assert!(compiled.log.lines().any(|line| line.starts_with(place)), "{}", compiled.log);
    }
}

/// Each option reaches the code only through the control library that clang picks for it.
#[test]
fn device_libraries_follow_the_options() {
    let text = "extern \"C\" __device__ __attribute__((const)) float __ocml_tgamma_f32(float);
        __global__ void k(float *x) { *x = __ocml_tgamma_f32(*x); }";
    let size = |option: &str| {
        gfx90a().compile(&Source::text("k", text).options([option])).unwrap().code.len()
    };
    assert!(size("-ffast-math") < size("-O3"));
    let error = gfx90a().compile(&Source::text("k", text).options(["-nogpulib"])).unwrap_err();
    assert!(error.log().contains("__ocml_tgamma_f32"), "{error}");
}
