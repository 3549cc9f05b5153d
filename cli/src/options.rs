//! The options that set the runtime up. Each stands for one `ANYHIP_*` variable.

use std::ffi::OsString;
use std::{env, path};

use clap::{Arg, ArgMatches, value_parser};
use hip_api::{BackendKind, Runtime, Setting, Settings};

use crate::Failure;

pub struct Options {
    /// What a program would see: the options over the environment.
    pub settings: Settings,
    /// The variables for the options that were given.
    pub variables: Vec<(&'static str, OsString)>,
}

impl Options {
    /// The options whose names `wanted` takes.
    pub fn arguments(wanted: fn(&str) -> bool) -> impl Iterator<Item = Arg> {
        Setting::ALL.iter().filter(move |setting| wanted(setting.option)).map(|setting| {
            Arg::new(setting.option)
                .long(setting.option)
                .value_name(setting.value_name)
                .value_parser(value_parser!(OsString))
                .overrides_with(setting.option)
                .help(format!("{} [{}]", setting.help, setting.variable))
        })
    }

    /// Reads those options, and their variables.
    pub fn new(arguments: &ArgMatches, wanted: fn(&str) -> bool) -> Result<Self, Failure> {
        let given = |setting: &Setting| {
            let value =
                wanted(setting.option).then(|| arguments.get_one::<OsString>(setting.option))??;
            // The program may change its directory before it reads the variable.
            let absolute =
                path::absolute(value).ok().filter(|_| matches!(setting.value_name, "DIR" | "PATH"));
            Some(absolute.map_or_else(|| value.clone(), OsString::from))
        };
        let settings = Settings::default()
            .with(|s| given(s).or_else(|| env::var_os(s.variable).filter(|_| wanted(s.option))))?;
        let variables = Setting::ALL.iter().filter_map(|s| Some((s.variable, given(s)?))).collect();
        Ok(Self { settings, variables })
    }

    /// Refuses a backend or target that was asked for and cannot be had, before any program starts.
    pub fn check_devices(&self) -> Result<(), Failure> {
        let Settings { backend, arch, .. } = self.settings;
        // Where `auto` has a GPU to weigh, the program does that, and says what it chose.
        let is_settled = backend.is_some() || arch.is_some() && !self.settings.may_use_roc();
        if backend != Some(BackendKind::Null) && is_settled {
            Runtime::new(self.settings.clone())?;
        }
        Ok(())
    }
}
