//! The `slabline` program.

use std::error::Error;
use std::fs;
use std::process::{self, ExitCode};

use slabline::config::{Config, Invocation, USAGE};
use slabline::net::EventLoop;
use slabline::{REDIS_VERSION, VERSION, logging, system};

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
    match Invocation::parse(std::env::args_os().skip(1))? {
        Invocation::Help => print!("{USAGE}"),
        Invocation::Version => println!("Slabline {VERSION} (Redis {REDIS_VERSION})"),
        Invocation::Check(check) => check.run()?,
        Invocation::Inspect(inspect) => inspect.run()?,
        Invocation::Serve(config) => serve(*config)?,
    }
    Ok(())
}

fn serve(mut config: Config) -> Result<(), Box<dyn Error>> {
    logging::start(&config)?;
    for (level, notice) in config.notices() {
        log::log!(level, "{notice}");
    }
    let possible_clients = system::allow_clients(config.maxclients);
    if possible_clients < config.maxclients {
        log::warn!("Lowering maxclients to {possible_clients}, which is all that 'ulimit -n' allows");
        config.maxclients = possible_clients;
    }
    let pidfile = config.pidfile.clone();
    let event_loop = EventLoop::new(config)?;
    let pidfile = pidfile.filter(|path| {
        let written = fs::write(path, format!("{}\n", process::id()));
        written.inspect_err(|error| log::warn!("Cannot write pidfile {}: {error}", path.display())).is_ok()
    });
    event_loop.run()?;
    pidfile.map(fs::remove_file).transpose()?;
    log::info!("Stopped");
    Ok(())
}
