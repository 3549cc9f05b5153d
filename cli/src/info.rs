//! `anyhip info`.

use std::path::PathBuf;

use hip_api::offline::NullBackend;
use hip_api::{BackendKind, DeviceInfo, Error, Runtime, Settings, jit_status};
use serde_json::{Value, json};

use crate::libraries;

/// Something that is present, with a description, or absent, with the reason.
type Finding<T = String> = Result<T, String>;

struct Report {
    /// The backend in use, with its devices.
    devices: Finding<(BackendKind, Vec<DeviceInfo>)>,
    backends: [(BackendKind, Finding<()>); 4],
    jit: Finding,
    compiler: Finding,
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
        devices: devices(settings).map_err(|error| error.to_string()),
        compiler: NullBackend::new(settings.offline_config())
            .compiler_status()
            .map_err(|error| error.to_string()),
        backends: BackendKind::ALL.map(|kind| (kind, kind.probe(settings).map_err(reason))),
        jit: jit_status(settings),
        libraries: libraries::directory().map(|d| d.display().to_string()).map_err(|f| f.message),
        cache: settings.cache_dir.clone(),
    };
    if as_json { format!("{:#}\n", report.json()) } else { report.text() }
}

fn devices(settings: &Settings) -> Result<(BackendKind, Vec<DeviceInfo>), Error> {
    if settings.backend == Some(BackendKind::Null) {
        let devices = settings.null_devices(&[]);
        return Ok((
            BackendKind::Null,
            devices.iter().map(|device| device.info().clone()).collect(),
        ));
    }
    let runtime = Runtime::new(settings.clone().with_visible_devices())?;
    Ok((runtime.backend(), runtime.devices().iter().map(|device| device.info().clone()).collect()))
}

impl Report {
    fn text(&self) -> String {
        let mut lines = vec![format!("anyhip {}", env!("CARGO_PKG_VERSION")), String::new()];
        match &self.devices {
            Ok((backend, devices)) => {
                lines.extend(devices.iter().enumerate().map(|device| describe(*backend, device)))
            }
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
        row("compiler", self.compiler.as_deref());
        row("libraries", self.libraries.as_deref());
        row("cache", Ok(&self.cache.as_deref().map_or("none".into(), |dir| dir.to_string_lossy())));
        lines.join("\n") + "\n"
    }

    fn json(&self) -> Value {
        let runtime = self.devices.as_ref();
        let devices = runtime.map_or(&[][..], |(_, devices)| devices);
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
            "backend": runtime.ok().map(|(backend, _)| backend.name()),
            "error": runtime.err(),
            "devices": devices.iter().enumerate().map(device_json).collect::<Value>(),
            "backends": backends.collect::<Value>(),
            "jit": finding(&self.jit),
            "compiler": finding(&self.compiler),
            "libraries": finding(&self.libraries),
            "cache_dir": self.cache.as_deref().map(|dir| dir.to_string_lossy()),
        })
    }
}

fn describe(backend: BackendKind, (ordinal, info): (usize, &DeviceInfo)) -> String {
    let DeviceInfo { name, target, wave_size, compute_units, .. } = info;
    let details = match (backend, target.hsail_name()) {
        (BackendKind::Null, hsail) => {
            let hsail = hsail.map(|name| format!(", HSAIL name {name}")).unwrap_or_default();
            format!("{} KiB of LDS{hsail}", info.max_lds_bytes >> 10)
        }
        _ => format!(
            "{compute_units} compute units, {:.1} GiB",
            info.total_memory as f64 / f64::from(1 << 30)
        ),
    };
    format!("Device {ordinal}: {name}\n  {target} on {backend}, wave{wave_size}, {details}")
}

fn device_json((ordinal, info): (usize, &DeviceInfo)) -> Value {
    json!({
        "ordinal": ordinal,
        "name": info.name,
        "target": info.target.to_string(),
        "hsail_name": info.target.hsail_name(),
        "wave_size": info.wave_size,
        "compute_units": info.compute_units,
        "memory_bytes": info.total_memory,
        "lds_bytes": info.max_lds_bytes,
    })
}
