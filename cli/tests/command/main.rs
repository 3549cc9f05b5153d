//! The `anyhip` command, and how its libraries meet the loader.

mod compile;
mod inspect;
mod virtual_gpu;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use hip_exports::{Library, RTC_MAJOR_VERSIONS};
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian as LE, SymbolIndex};
use serde_json::Value;
use tempfile::TempDir;

const ANYHIP: &str = env!("CARGO_BIN_EXE_anyhip");

/// A command that inherits neither the user's settings nor the search path that cargo sets up.
fn clean(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

fn anyhip(arguments: &[&str]) -> Output {
    clean(ANYHIP).args(arguments).output().unwrap()
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn info(options: &[&str]) -> Value {
    serde_json::from_str(&stdout(clean(ANYHIP).args(["info", "--json"]).args(options))).unwrap()
}

fn libraries() -> PathBuf {
    info(&[])["libraries"]["detail"].as_str().unwrap().into()
}

fn compile(directory: &Path, output: &str, source: &str, flags: &[&str]) {
    fs::write(directory.join("source.c"), source).unwrap();
    stdout(clean("cc").current_dir(directory).args(["source.c", "-o", output]).args(flags));
}

#[test]
fn run_passes_arguments_status_and_signals_through() {
    let output = anyhip(&["run", "sh", "-c", r#"printf %s "$1"; exit 7"#, "sh", "--arch"]);
    assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"--arch"[..]));
    assert_eq!(
        anyhip(&["run", "--", "sh", "-c", "kill -PIPE $$"]).status.signal(),
        Some(libc::SIGPIPE)
    );
    assert_eq!(anyhip(&["run", "--", "/no/such/program"]).status.code(), Some(127));
}

#[test]
fn bad_options_stop_before_the_program_starts() {
    for (option, cause) in [
        ("--arch=gfx9000", "not a known AMD GPU processor"),
        ("--arch=gfx803", "choose from"),
        ("--backend=pal-nvidia", "the pal-nvidia backend is not available"),
        ("--devices=many", "expected a number"),
        ("--on-fault=ignore", "expected error or abort"),
    ] {
        let output = clean(ANYHIP)
            .args(["run", option, "--", "echo", "started"])
            .env("CUDA_VISIBLE_DEVICES", "")
            .output()
            .unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(125), &[][..]));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn env_keeps_text_as_text_and_the_old_search_path() {
    let cache = "/it's \"ça\" $HOME `pwd`\n\\";
    let script = r#"eval "$("$0" env --cache-dir "$1")"
        printf '%s|' "$ANYHIP_CACHE_DIR" "$LD_LIBRARY_PATH""#;
    let shell = || {
        let mut shell = clean("sh");
        shell.args(["-c", script, ANYHIP, cache]);
        shell
    };
    let ours = libraries().display().to_string();
    assert_eq!(stdout(&mut shell()), format!("{cache}|{ours}|"));
    assert_eq!(stdout(shell().env("LD_LIBRARY_PATH", "/old")), format!("{cache}|{ours}:/old|"));
}

#[test]
fn info_lists_devices_and_reasons() {
    let report = info(&["--backend=pal-cpu", "--devices=2", "--arch=gfx90a"]);
    assert_eq!(report["backend"], "pal-cpu");
    assert_eq!(report["devices"][1]["target"], "gfx90a");
    assert_eq!(report["devices"][1]["wave_size"], 64);
    for backend in report["backends"].as_array().unwrap() {
        assert_eq!(backend["available"] == false, backend["reason"].is_string(), "{backend}");
    }
    assert!(
        stdout(clean(ANYHIP).args(["info", "--backend=pal-cpu"]))
            .contains("gfx1030 on pal-cpu, wave32")
    );
}

#[test]
fn the_null_backend_has_a_device_for_each_target() {
    let report = info(&["--backend=null", "--arch=gfx000", "--comgr=/no/such/comgr"]);
    let devices = report["devices"].as_array().unwrap();
    assert_eq!(devices.len(), hip_api::TargetId::all().count());
    let device = |target| devices.iter().find(|device| device["target"] == target).unwrap();
    assert_eq!(device("gfx906:xnack+")["hsail_name"], "gfx907");
    assert_eq!(device("gfx950")["lds_bytes"], 160 << 10);
    assert_eq!(device("gfx1201")["wave_size"], 32);
    assert!(report["compiler"]["reason"].as_str().unwrap().contains("install libamd-comgr"));
}

#[test]
fn each_library_exports_its_table_and_nothing_else() {
    for library in Library::all() {
        let bytes = fs::read(libraries().join(library.soname())).unwrap();
        let file = ElfFile64::<LE>::parse(&*bytes).unwrap();
        let versions = file.elf_section_table().versions(LE, &*bytes).unwrap().unwrap();
        let symbols = file.elf_dynamic_symbol_table();
        let name_and_node = |(index, symbol): (SymbolIndex, _)| {
            let version = versions.version(versions.version_index(LE, index)).unwrap();
            (symbols.symbol_name(LE, symbol).unwrap(), version.map_or(&[][..], |v| v.name()))
        };
        let defined = symbols.enumerate().filter(|(_, symbol)| symbol.is_definition(LE));
        let mut found: Vec<_> = defined.map(name_and_node).collect();
        found.sort_unstable();
        let listed: Vec<_> =
            library.exports().into_iter().map(|e| (e.name.as_bytes(), e.node.as_bytes())).collect();
        assert!(found == listed, "{library:?} differs from exports.txt");
    }
}

/// Also shows that the command works from a copy, and from a path with spaces.
#[test]
fn our_libraries_win_over_a_programs_own() {
    let scratch = TempDir::with_prefix_in("with space é", env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (here, copy) = (scratch.path(), scratch.path().join("copy"));
    fs::create_dir(&copy).unwrap();
    fs::hard_link(ANYHIP, copy.join("anyhip")).unwrap();
    let names =
        "libanyhip_so5.so libanyhip_so6.so libamdhip64.so.5 libamdhip64.so.6 libamdhip64.so";
    for name in names.split(' ') {
        fs::hard_link(libraries().join(name), copy.join(name)).unwrap();
    }

    let impostor = "int hipRuntimeGetVersion(int *version) { return *version = 0; }";
    compile(here, "libamdhip64.so.5", impostor, &["-shared", "-Wl,-soname,libamdhip64.so.5"]);
    let main = |call| {
        let headers = "#include <dlfcn.h>\n#include <stdio.h>\nint hipRuntimeGetVersion(int *);\n";
        format!(r#"{headers} int main() {{ int v; {call}(&v); printf("%d", v / 10000000); }}"#)
    };
    for (program, tags) in [("rpath", "--disable-new-dtags"), ("runpath", "--enable-new-dtags")] {
        let search = format!("-Wl,{tags},-rpath,$ORIGIN");
        compile(here, program, &main("hipRuntimeGetVersion"), &["libamdhip64.so.5", &search]);
        assert_eq!(stdout(&mut clean(here.join(program))), "0");
    }
    let opened =
        r#"((int (*)(int *))dlsym(dlopen("libamdhip64.so", RTLD_NOW), "hipRuntimeGetVersion"))"#;
    compile(here, "dlopen", &main(opened), &["-ldl"]);

    for (program, major) in [("rpath", "5"), ("runpath", "5"), ("dlopen", "6")] {
        assert_eq!(stdout(clean(copy.join("anyhip")).arg("run").arg(here.join(program))), major);
    }
}

/// A program that is linked with nothing but `libhiprtc` compiles for a target, or for the device.
#[test]
fn libhiprtc_stands_alone() {
    let scratch = TempDir::new().unwrap();
    for major in RTC_MAJOR_VERSIONS {
        let library = libraries().join(Library::Rtc(major).soname());
        compile(scratch.path(), "rtc", include_str!("rtc.c"), &[library.to_str().unwrap()]);
        let run = |options: &[&str], target: &[&str]| {
            let mut command = clean(ANYHIP);
            command.current_dir(&scratch).args(["run", "--cache-dir=cache"]).args(options);
            stdout(command.arg("./rtc").args(target));
            inspect::json(&scratch.path().join("code"), &[])["targets"][0]["target"].clone()
        };
        assert_eq!(run(&[], &["--offload-arch=gfx906:xnack-"]), "gfx906:xnack-");
        assert_eq!(run(&["--arch=gfx90a"], &[]), "gfx90a");
    }
}

#[test]
fn each_soname_follows_its_own_rules_and_sees_only_visible_devices() {
    let directory = TempDir::new().unwrap();
    compile(directory.path(), "versions", include_str!("versions.c"), &["-std=c99", "-ldl"]);
    let count = |soname: &str, visible: &str| {
        let mut command = clean(ANYHIP);
        command
            .args(["run", "--devices=3", "--"])
            .arg(directory.path().join("versions"))
            .arg(soname);
        stdout(command.env("HIP_VISIBLE_DEVICES", visible))
    };
    for major in hip_exports::MAJOR_VERSIONS {
        assert_eq!(count(&format!("libamdhip64.so.{major}"), ""), "3");
    }
    // The list ends at the first entry that names no device.
    for (visible, wanted) in [("2,0", "2"), ("1,1", "1"), ("0,7,1", "1"), ("-1", "0")] {
        assert_eq!(count("libamdhip64.so.7", visible), wanted, "{visible}");
    }
}

/// Calls every implemented function with careless arguments, and checks that only those that start with one of the
/// words of `may_succeed` do.
fn walk_the_exports(arguments: &str, may_succeed: &str) {
    const PANICKED: &str = "999";
    let directory = TempDir::new().unwrap();
    compile(directory.path(), "careless", include_str!("careless.c"), &["-std=c99", "-ldl"]);
    for major in hip_exports::MAJOR_VERSIONS {
        let implemented =
            hip_exports::Export::of(major).filter(hip_exports::Export::is_implemented);
        // That one returns a struct, through a pointer that the compiler passes.
        let names: Vec<_> = implemented
            .map(|export| export.name)
            .filter(|&name| name.starts_with("hip") && name != "hipCreateChannelDesc")
            .collect();
        let mut command = clean(ANYHIP);
        command.args(["run", "--backend=pal-cpu", "--"]).arg(directory.path().join("careless"));
        let report =
            stdout(command.args([&format!("libamdhip64.so.{major}"), arguments]).args(&names));
        assert_eq!(report.lines().count(), names.len());
        let is_wrong = |&(name, status): &(&str, &str)| match status {
            "0" => {
                !may_succeed.split_whitespace().any(|start| name["hip".len()..].starts_with(start))
            }
            _ => [PANICKED, "crashed"].contains(&status),
        };
        let wrong: Vec<_> =
            report.lines().filter_map(|line| line.split_once(' ')).filter(is_wrong).collect();
        assert_eq!(wrong, [], "HIP {major}");
    }
}

#[test]
fn null_pointers_and_handles_are_errors_in_every_function() {
    // For these, zero is a device, a stream, a flag, an empty range or a result not wanted.
    walk_the_exports(
        "zero",
        "ConfigureCall CtxSet CtxSynchronize DestroySurfaceObject DestroyTextureObject DeviceGraphMemTrim TexObjectDestroy \
        SetValidDevices DeviceGetStreamPriorityRange DevicePrimaryCtx DeviceReset \
        DeviceSet DeviceSynchronize ExtGetLastError Free GetLastError GetStreamDeviceId HostFree Init KernelNameRef MemGetInfo \
        Memcpy Memset PeekAtLastError SetDevice StreamBeginCapture_spt StreamCopyAttributes StreamQuery StreamSynchronize",
    );
}

#[test]
fn unknown_handles_and_values_out_of_range_are_errors_in_every_function() {
    // These take nothing but pointers, and numbers that may be anything.
    walk_the_exports(
        "wild",
        "ChooseDevice ConfigureCall CtxGet CtxSynchronize DeviceGetCacheConfig DeviceGetSharedMemConfig \
        DeviceGetStreamPriorityRange DeviceReset DeviceSynchronize DriverGetVersion EventCreate ExtGetLastError \
        ExtStreamCreateWithCUMask GetDevice GetLastError GetTextureAlignmentOffset KernelNameRef MemGetInfo PeekAtLastError \
        PointerGetAttributes RuntimeGetVersion StreamCreate TexRefGet TexRefSetBorderColor TexRefSetMipmapLevel ThreadExchangeStreamCaptureMode \
        UnbindTexture rtcDestroyProgram rtcVersion",
    );
}

#[test]
fn loading_starts_nothing_and_any_call_does() {
    let directory = TempDir::new().unwrap();
    compile(directory.path(), "idle", include_str!("idle.c"), &["-ldl"]);
    for major in hip_exports::MAJOR_VERSIONS {
        for first_call in
            ["hipInit", "hipDeviceSynchronize", "hipFree", "hipStreamQuery", "hipSetDevice"]
        {
            let mut command = clean(ANYHIP);
            command.args(["run", "--backend=pal-cpu", "--"]).arg(directory.path().join("idle"));
            assert_eq!(
                stdout(command.args([&format!("libamdhip64.so.{major}"), first_call])),
                "idle started"
            );
        }
    }
}
