//! A TCP proxy on loopback that cuts or stalls what a server sends.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::Server;

#[derive(Default)]
struct State {
    links: Vec<TcpStream>,
    /// How many bytes each of the next connections gets before it is cut.
    lifetimes: VecDeque<usize>,
    /// How many more bytes may pass, if not all.
    allowance: Option<usize>,
    is_closed: bool,
    is_dropped: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Relay {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let (shared, target) = (Arc::clone(&relay.shared), server.port().address());
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !shared.state.lock().unwrap().is_dropped)
            {
                // The client sees a failure as a closed connection.
                _ = shared.join(near, target);
            }
        });
        relay
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state.lock().unwrap());
        self.shared.changed.notify_all();
    }

    /// Cuts the connections that there are, and turns new ones away.
    pub fn close(&self) {
        self.change(|state| {
            state.is_closed = true;
            state.links.drain(..).for_each(|link| _ = link.shutdown(Shutdown::Both));
        });
    }

    /// Lets connections in again. The first are each cut after one of these numbers of bytes.
    pub fn open(&self, lifetimes: impl IntoIterator<Item = usize>) {
        self.change(|state| (state.is_closed, state.lifetimes) = (false, lifetimes.into_iter().collect()));
    }

    /// Passes so many more bytes and then stalls, or with `None`, passes all again.
    pub fn allow(&self, bytes: Option<usize>) {
        self.change(|state| state.allowance = bytes);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.close();
        self.change(|state| (state.is_dropped, state.allowance) = (true, None));
        // Ends the wait for a connection.
        _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn join(self: &Arc<Self>, near: TcpStream, target: SocketAddr) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        if state.is_closed {
            return Ok(());
        }
        let (far, lifetime) = (TcpStream::connect(target)?, state.lifetimes.pop_front());
        [&near, &far].iter().try_for_each(|end| end.set_nodelay(true))?;
        state.links.extend([near.try_clone()?, far.try_clone()?]);
        let (mut from, mut to, shared) = (near.try_clone()?, far.try_clone()?, Arc::clone(self));
        thread::spawn(move || {
            _ = io::copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Both);
        });
        thread::spawn(move || {
            _ = shared.pass(&mut (&far).take(lifetime.unwrap_or(usize::MAX) as u64), &near);
            _ = near.shutdown(Shutdown::Write);
        });
        Ok(())
    }

    fn pass(&self, from: &mut impl Read, mut to: &TcpStream) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let len @ 1.. = from.read(&mut buffer)? {
            let mut rest = &buffer[..len];
            while !rest.is_empty() {
                let is_stalled = |state: &mut State| state.allowance == Some(0);
                let mut state = self.changed.wait_while(self.state.lock().unwrap(), is_stalled).unwrap();
                let len = rest.len().min(state.allowance.unwrap_or(usize::MAX));
                state.allowance = state.allowance.map(|bytes| bytes - len);
                drop(state);
                to.write_all(rest.split_off(..len).unwrap())?;
            }
        }
        Ok(())
    }
}
