//! Telling whoever started the server that it is loading, ready or stopping.

use std::{env, io};

use rustix::process::{Signal, getpid, kill_process};
use sd_notify::NotifyState;

use super::daemon::Daemon;
use crate::config::{Config, Supervised};

/// Another hour, since a load's last step and a shutdown's save cannot report until they are done.
const MORE_TIME: NotifyState<'_> = NotifyState::ExtendTimeoutUsec(3_600_000_000);

/// The one that `supervised` asks for, if the environment shows that it started this process. Never `Auto`.
pub fn service_manager(config: &Config) -> Supervised {
    let is_present = |&(manager, variable): &(Supervised, &str)| {
        [manager, Supervised::Auto].contains(&config.supervised) && env::var_os(variable).is_some()
    };
    [(Supervised::Upstart, "UPSTART_JOB"), (Supervised::Systemd, "NOTIFY_SOCKET")]
        .into_iter()
        .find(is_present)
        .map_or(Supervised::No, |(manager, _)| manager)
}

pub struct Supervisor {
    manager: Supervised,
    daemon: Option<Daemon>,
    /// The last one reported, until the server is ready.
    percent_loaded: Option<u64>,
}

impl Supervisor {
    /// This is where `daemonize` forks, so no other thread may exist yet.
    pub fn attach(config: &Config) -> io::Result<Self> {
        let manager = service_manager(config);
        // A service manager would take the starting process's exit for the server's.
        let daemon = (config.daemonize && manager == Supervised::No).then(Daemon::fork).transpose()?;
        if manager == Supervised::No && ![Supervised::No, Supervised::Auto].contains(&config.supervised) {
            log::warn!("Ignoring 'supervised', as that service manager did not start this process");
        }
        let supervisor = Self { manager, daemon, percent_loaded: Some(0) };
        supervisor.notify(&[NotifyState::Status("Loading"), MORE_TIME]);
        Ok(supervisor)
    }

    #[inline]
    pub fn awaits_readiness(&self) -> bool {
        self.percent_loaded.is_some()
    }

    /// Takes the bytes loaded and in all, or `None` once the server can serve.
    #[cold]
    pub fn report_load(&mut self, progress: Option<(u64, u64)>) -> io::Result<()> {
        let percent = progress.map(|(loaded, total)| loaded * 100 / total.max(1));
        if std::mem::replace(&mut self.percent_loaded, percent) == percent {
            return Ok(());
        }
        if let Some(percent) = percent {
            self.notify(&[NotifyState::Status(&format!("Loading: {percent}% done")), MORE_TIME]);
            return Ok(());
        }
        self.notify(&[NotifyState::Status("Ready to accept connections"), NotifyState::Ready]);
        if self.manager == Supervised::Upstart {
            // What its `expect stop` waits for.
            kill_process(getpid(), Signal::STOP)?;
        }
        self.daemon.take().map_or(Ok(()), Daemon::release_starter)
    }

    /// The shutdown may take long, and may yet be refused.
    pub fn report_stop_signal(&self) {
        self.notify(&[MORE_TIME]);
    }

    pub fn report_stopping(&self) {
        self.notify(&[NotifyState::Status("Stopping"), NotifyState::Stopping]);
    }

    fn notify(&self, states: &[NotifyState<'_>]) {
        if self.manager == Supervised::Systemd
            && let Err(error) = sd_notify::notify(states)
        {
            log::warn!("Cannot notify systemd: {error}");
        }
    }
}
