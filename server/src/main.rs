//! The `slabline` program.

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use slabline::config::{Config, Invocation, USAGE};
use slabline::net::EventLoop;
use slabline::process::{Pidfile, Supervisor, take_arguments};
use slabline::{REDIS_VERSION, VERSION, logging, system};
use slabline_persistence::disk::LocalDisk;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("slabline: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    match Invocation::parse(take_arguments().into_iter())? {
        Invocation::Help => print!("{USAGE}"),
        Invocation::Version => println!("Slabline {VERSION} (Redis {REDIS_VERSION})"),
        Invocation::Check(check) => check.run()?,
        Invocation::Inspect(inspect) => inspect.run()?,
        Invocation::Serve(config) => serve(*config)?,
    }
    Ok(())
}

fn serve(config: Config) -> Result<(), Box<dyn Error>> {
    logging::start(&config)?;
    let logs_failure = logging::is_kept_elsewhere(&config);
    run_server(config).inspect(|()| log::info!("Stopped")).inspect_err(|error| {
        if logs_failure {
            log::error!("{error}");
        }
    })
}

fn run_server(mut config: Config) -> Result<(), Box<dyn Error>> {
    let supervisor = Supervisor::attach(&config)?;
    system::start_allocator_threads();
    for (level, notice) in config.notices() {
        log::log!(level, "{notice}");
    }
    let possible_clients = system::allow_clients(config.maxclients);
    if possible_clients < config.maxclients {
        log::warn!("Lowering maxclients to {possible_clients}, which is all that 'ulimit -n' allows");
        config.maxclients = possible_clients;
    }
    let pidfile = config.pidfile.clone();
    let event_loop = EventLoop::new(config, Arc::new(LocalDisk))?;
    // Only with the port and the folder in hand, so that a second start leaves the first server's file alone.
    let _pidfile = pidfile.and_then(Pidfile::write);
    event_loop.run(supervisor)
}
