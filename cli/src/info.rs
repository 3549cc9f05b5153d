//! `anyhip info`.

use std::path::PathBuf;

use hip_api::{BackendKind, Device, Error, Runtime, Settings, jit_status};
use serde_json::{Value, json};

use crate::libraries;

/// Something that is present, with a description, or absent, with the reason.
type Finding<T = String> = Result<T, String>;

struct Report {
    runtime: Finding<Runtime>,
    backends: [(BackendKind, Finding<()>); 4],
    jit: Finding,
    libraries: Finding,
    cache: Option<PathBuf>,
}

/// What a program would find under these settings, for people or as JSON.
pub fn report(settings: &Settings, as_json: bool) -> String {
    let reason = |error| match error {
        Error::BackendAbsent { reason, .. } => reason.into(),
        other => other.to_string(),
    };
    let report = Report {
        runtime: Runtime::new(settings.clone()).map_err(|error| error.to_string()),
        backends: BackendKind::ALL.map(|kind| (kind, kind.probe(settings).map_err(reason))),
        jit: jit_status(settings),
        libraries: libraries::directory().map(|d| d.display().to_string()).map_err(|f| f.message),
        cache: settings.cache_dir.clone(),
    };
    if as_json { format!("{:#}\n", report.json()) } else { report.text() }
}

impl Report {
    fn text(&self) -> String {
        let mut lines = vec![format!("anyhip {}", env!("CARGO_PKG_VERSION")), String::new()];
        match &self.runtime {
            Ok(runtime) => lines.extend(runtime.devices().iter().map(|d| describe(runtime, d))),
            Err(reason) => lines.push(format!("No device: {reason}")),
        }
        lines.push(String::new());
        let mut row = |name: &str, finding: Result<&str, &String>| {
            let text = finding.map_or_else(|reason| format!("absent: {reason}"), str::to_owned);
            lines.push(format!("{name:<12}{text}"));
        };
        for (kind, finding) in &self.backends {
            row(kind.name(), finding.as_ref().map(|()| "available"));
        }
        row("JIT", self.jit.as_deref());
        row("libraries", self.libraries.as_deref());
        row("cache", Ok(&self.cache.as_deref().map_or("none".into(), |dir| dir.to_string_lossy())));
        lines.join("\n") + "\n"
    }

    fn json(&self) -> Value {
        let runtime = self.runtime.as_ref();
        let devices = runtime.map_or(&[][..], Runtime::devices);
        let backends = self.backends.iter().map(|(kind, finding)| {
            let reason = finding.as_ref().err();
            json!({ "name": kind.name(), "available": reason.is_none(), "reason": reason })
        });
        let finding = |finding: &Finding| {
            let (detail, reason) = (finding.as_ref().ok(), finding.as_ref().err());
            json!({ "available": finding.is_ok(), "detail": detail, "reason": reason })
        };
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "backend": runtime.ok().map(|runtime| runtime.backend().name()),
            "error": runtime.err(),
            "devices": devices.iter().map(device_json).collect::<Value>(),
            "backends": backends.collect::<Value>(),
            "jit": finding(&self.jit),
            "libraries": finding(&self.libraries),
            "cache_dir": self.cache.as_deref().map(|dir| dir.to_string_lossy()),
        })
    }
}

fn describe(runtime: &Runtime, device: &Device) -> String {
    let info = device.info();
    format!(
        "Device {}: {}\n  {} on {}, wave{}, {} compute units, {:.1} GiB",
        device.ordinal(),
        info.name,
        info.target,
        runtime.backend(),
        info.wave_size,
        info.compute_units,
        info.total_memory as f64 / f64::from(1 << 30),
    )
}

fn device_json(device: &Device) -> Value {
    let info = device.info();
    json!({
        "ordinal": device.ordinal(),
        "name": info.name,
        "target": info.target.to_string(),
        "wave_size": info.wave_size,
        "compute_units": info.compute_units,
        "memory_bytes": info.total_memory,
    })
}
