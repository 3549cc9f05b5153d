//! `anyhip compile`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use hip_api::{Buffer, LaunchShape, Module, Runtime, Settings, read_binary};
use tempfile::TempDir;

use crate::{ANYHIP, clean, stdout};

/// It needs a header beside it, a macro, the device libraries and the C++ library, and has host code.
const SOURCE: &str = r#"#include <hip/hip_runtime.h>
#include <cmath>
#include "scale é.h"
extern "C" __global__ void wave(float *out) { out[threadIdx.x] = SCALE * std::sin(float(threadIdx.x)) + \
    OFFSET; }
int main() { wave<<<1, 1>>>(nullptr); }
"#;

/// Quick to compile, since it includes nothing itself.
const SMALL: &str = "__global__ void zero(int *out) { out[threadIdx.x] = 0; }\n";

struct Project(TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
            fs::write(project.path(name), text).unwrap();
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = clean(ANYHIP);
        command.current_dir(&self.0).args(["compile", "--cache-dir=cache"]).args(arguments);
        command
    }

    /// What a run that has to succeed prints on standard error.
    fn compile(&self, arguments: &[&str]) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{stderr}");
        stderr
    }

    /// What a run that has to fail prints. It must not make its output.
    fn refuse(&self, arguments: &[&str]) -> String {
        let output = self.command(&[&["-o", "refused"], arguments].concat()).output().unwrap();
        assert_eq!(
            (output.status.code(), self.path("refused").exists()),
            (Some(1), false),
            "{output:?}"
        );
        String::from_utf8(output.stderr).unwrap()
    }
}

fn labels(file: &Path) -> Vec<String> {
    read_binary(file).unwrap().entries().iter().map(|entry| entry.label.clone()).collect()
}

#[test]
fn bundles_run_and_clangs_bundler_reads_them() {
    let project = Project::new(&[("src/wave.hip", SOURCE), ("src/scale é.h", "#define SCALE 2\n")]);
    let targets = ["gfx906", "gfx90a:xnack+", "gfx90a:xnack-", "gfx1030"];
    for (output, form) in [("plain", "--bundle"), ("compressed", "--compress")] {
        let list = format!("--arch=gfx000\n{}", targets.join(";"));
        assert_eq!(
            project.compile(&[
                "src/wave.hip",
                &list,
                "-D",
                "OFFSET=1",
                "-O",
                "2",
                form,
                "-o",
                output
            ]),
            ""
        );
        let (output, part) = (project.path(output), project.path("part"));
        assert_eq!(labels(&output), targets);

        let bundler = |options: &[&str]| {
            stdout(
                clean("clang-offload-bundler-22")
                    .args(["--type=o", "--input"])
                    .arg(&output)
                    .args(options),
            )
        };
        assert_eq!(bundler(&["--list"]).lines().count(), 1 + targets.len());
        bundler(&[
            "--unbundle",
            "--targets=hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-",
            "--output",
            part.to_str().unwrap(),
        ]);
        assert_eq!(labels(&part), ["gfx90a:xnack-"]);

        for target in &targets[1..] {
            let runtime = Runtime::new(Settings {
                arch: target.parse().ok(),
                cache_dir: None,
                ..Settings::default()
            })
            .unwrap();
            let device = runtime.device(0).unwrap();
            let (module, stream) =
                (Module::load_file(device, &output).unwrap(), device.null_stream());
            let (wave, out) =
                (module.function("wave").unwrap(), Buffer::<f32>::zeroed(device, 100).unwrap());
            // SAFETY: each work-item writes its own element.
            unsafe { stream.launch(&wave, LaunchShape::blocks([1; 3], [100, 1, 1]), &[&out]) }
                .unwrap();
            for (index, value) in out.to_vec(&stream).unwrap().into_iter().enumerate() {
                assert!(
                    (value - (2.0 * (index as f32).sin() + 1.0)).abs() < 1e-6,
                    "{target}: {index}"
                );
            }
        }
    }
}

#[test]
fn files_as_people_save_them_give_the_same_code() {
    let saved = format!("\u{feff}{}", SOURCE.replace('\n', "\r\n"));
    let project = Project::new(&[
        ("wave.hip", SOURCE),
        ("scale é.h", "#define SCALE 2\n"),
        ("mes données #1/l'onde (v2).cu", &saved),
        ("mes données #1/scale é.h", "\u{feff}#define SCALE 2\r\n"),
    ]);
    let options = ["--arch=gfx1030", "-DOFFSET=0", "-MMD", "-MP"];
    project.compile(&[&["wave.hip", "-o", "clean"], &options[..]].concat());
    project
        .compile(&[&["mes données #1/l'onde (v2).cu", "-o", "sortie é.co"], &options[..]].concat());
    assert!(
        fs::read(project.path("clean")).unwrap() == fs::read(project.path("sortie é.co")).unwrap()
    );

    let header = r"mes\ données\ \#1/scale\ é.h";
    let rule = format!(
        "sortie\\ é.co: mes\\ données\\ \\#1/l'onde\\ (v2).cu \\\n  {header}\n\n{header}:\n"
    );
    assert_eq!(fs::read_to_string(project.path("sortie é.d")).unwrap(), rule);
}

#[test]
fn a_depfile_has_every_targets_headers() {
    let source =
        "#ifdef __gfx906__\n#include <a.h>\n#else\n#include <b.h>\n#endif\n".to_owned() + SMALL;
    let project =
        Project::new(&[("k.hip", &source), ("inc/a.h", ""), ("inc/b.h", "#warning mind this\n")]);
    // The second time, it all comes from the cache.
    for _ in 0..2 {
        let options = [
            "k.hip",
            "--arch=gfx906,gfx1030",
            "-Iinc",
            "-o",
            "k.co",
            "-MD",
            "-MF",
            "deps",
            "-MT",
            "all",
        ];
        assert!(project.compile(&options).contains("inc/b.h:1:2: warning: mind this"));
        let rule = fs::read_to_string(project.path("deps")).unwrap();
        assert!(
            rule.starts_with("all: k.hip")
                && ["inc/a.h", "inc/b.h", "hip_runtime.h"].iter().all(|name| rule.contains(name))
        );
    }
}

#[test]
fn a_syntax_error_names_its_line_and_spares_the_old_output() {
    let project = Project::new(&[
        ("my k.hip", "\u{feff}// one\r\n\r\n__global__ void k() { oops }\r\n"),
        ("old", "old"),
    ]);
    assert!(
        project
            .refuse(&["my k.hip", "--arch=gfx90a,gfx1030"])
            .starts_with("my k.hip:3:23: error: ")
    );
    assert!(
        !project
            .command(&["my k.hip", "--arch=gfx90a", "-o", "old"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(fs::read_to_string(project.path("old")).unwrap(), "old");
    assert_eq!(fs::read_dir(&project.0).unwrap().count(), 2);
}

#[test]
fn bad_requests_are_explained() {
    let hsail = "// a licence\nmodule &m:1:0:$full:$large:$default;\n";
    let undefined = "__device__ int missing(); __global__ void k(int *out) { *out = missing(); }";
    let project =
        Project::new(&[("k.hip", SMALL), ("old.txt", hsail), ("undefined.hip", undefined)]);
    for (arguments, cause) in [
        (&["k.hip", "--arch=gfx90b"][..], "the nearest names are gfx900, "),
        (&["k.hip", "--arch=gfx1030:xnack+"], "gfx1030 has no xnack mode"),
        (&["k.hip", "--arch=gfx000"], "there is no target"),
        (&["k.hip", "--arch=gfx90a,gfx90a:xnack+"], "cannot be bundled together"),
        (&["k.hip", "--arch=gfx90a", "--comgr=/no/such/comgr"], "install libamd-comgr"),
        (&["k.hip", "--arch=gfx90a", "-fno-such-option"], "unknown argument"),
        (
            &["k.hip", "--arch=gfx90a", "-mllvm", "-no-such-option"],
            "the compiler stopped with exit status: 1",
        ),
        (&["undefined.hip", "--arch=gfx90a"], "missing()"),
        (&["absent.hip", "--arch=gfx90a"], "absent.hip cannot be read"),
        (&[".", "--arch=gfx90a"], "not a regular file"),
        (&["old.txt", "--arch=gfx90a"], "old.txt: the input is HSAIL"),
    ] {
        let said = project.refuse(arguments);
        assert!(said.contains(cause), "{arguments:?}: {said}");
    }
    assert!(
        !project
            .command(&["k.hip", "--arch=gfx90a", "-o", "./k.hip"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(fs::read_to_string(project.path("k.hip")).unwrap(), SMALL);
}
