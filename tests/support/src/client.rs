use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection};
use socket2::Socket;

use crate::tls::Wire;
use crate::{PATIENCE, Reply, quote};

/// Appends a command to `out` as a RESP array.
pub fn encode(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    write!(out, "*{}\r\n", args.len()).unwrap();
    for arg in args {
        write!(out, "${}\r\n", arg.as_ref().len()).unwrap();
        out.extend_from_slice(arg.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}

/// A blocking connection whose every read and write gives up after [`PATIENCE`].
///
/// Methods that take a `line` split it into arguments at whitespace, with no quoting.
pub struct Client {
    pub(crate) stream: BufReader<Wire<Socket>>,
}

impl Client {
    pub fn tcp(address: SocketAddr) -> io::Result<Self> {
        Self::at(address, None)
    }

    /// The handshake comes with the first request.
    pub fn tls(address: SocketAddr, settings: Arc<ClientConfig>) -> io::Result<Self> {
        Self::at(address, Some(settings))
    }

    fn at(address: SocketAddr, tls: Option<Arc<ClientConfig>>) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        Self::over(stream.into(), tls)
    }

    pub fn unix(path: &Path) -> io::Result<Self> {
        Self::over(UnixStream::connect(path)?.into(), None)
    }

    fn over(socket: Socket, tls: Option<Arc<ClientConfig>>) -> io::Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream: BufReader::with_capacity(64 << 10, Wire::new(socket, tls)) })
    }

    /// This end of a TCP connection: the `addr` of `CLIENT LIST`.
    pub fn local_address(&self) -> SocketAddr {
        self.stream.get_ref().socket().local_addr().unwrap().as_socket().unwrap()
    }

    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)?;
        self.stream.get_mut().flush()
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes).expect("writing to the server");
    }

    /// Tells the server that no more input follows.
    pub fn half_close(&mut self) {
        self.stream.get_ref().socket().shutdown(Shutdown::Write).unwrap();
    }

    /// Says the same inside TLS, and leaves the socket open.
    pub fn end_tls(&mut self) {
        self.tls_session().send_close_notify();
        self.write(b"");
    }

    pub fn tls_session(&mut self) -> &mut ClientConnection {
        let Wire::Tls(stream) = self.stream.get_mut() else { panic!("this client does not use TLS") };
        &mut stream.conn
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.stream)
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("reading a reply")
    }

    /// Asserts that exactly these bytes come next.
    #[track_caller]
    pub fn expect(&mut self, expected: &[u8]) {
        let mut got = Vec::with_capacity(expected.len());
        let outcome = self.stream.by_ref().take(expected.len() as u64).read_to_end(&mut got);
        if got != expected {
            let same = got.iter().zip(expected).take_while(|(a, b)| a == b).count();
            let from = same.saturating_sub(40);
            let window = |bytes: &[u8]| quote(&bytes[from..bytes.len().min(from + 160)]);
            panic!("from byte {from}, expected {}, got {} ({outcome:?})", window(expected), window(&got));
        }
    }

    /// All that the server sends until it closes or resets the connection.
    #[track_caller]
    pub fn read_to_close(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        match self.stream.read_to_end(&mut rest) {
            Err(error) if error.kind() != ErrorKind::ConnectionReset => {
                panic!("the connection is still open after {}: {error}", quote(&rest))
            }
            _ => rest,
        }
    }

    /// Asserts that the server closes the connection without sending anything more.
    #[track_caller]
    pub fn expect_close(&mut self) {
        let rest = self.read_to_close();
        assert!(rest.is_empty(), "expected the connection to close, got {}", quote(&rest));
    }

    #[track_caller]
    pub fn send(&mut self, args: &[impl AsRef<[u8]>]) {
        let mut request = Vec::new();
        encode(&mut request, args);
        self.write(&request);
    }

    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.send(args);
        self.read()
    }

    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        self.call(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// Runs a command that must answer `+OK`.
    #[track_caller]
    pub fn ok(&mut self, line: &str) {
        assert_eq!(self.run(line), Reply::status("OK"), "{line}");
    }

    /// Asserts that the connection is served. It is also a barrier: the server has taken a turn.
    #[track_caller]
    pub fn ping(&mut self) {
        assert_eq!(self.run("PING"), Reply::status("PONG"));
    }

    /// Whether a `PING` gets its `PONG`, where being refused or cut off is a possible outcome.
    pub fn is_served(&mut self) -> bool {
        self.try_ping().is_ok_and(|reply| reply == Reply::status("PONG"))
    }

    pub(crate) fn try_ping(&mut self) -> io::Result<Reply> {
        self.try_write(b"*1\r\n$4\r\nPING\r\n")?;
        self.try_read()
    }

    /// Writes all the commands, then reads all their replies.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Reply> {
        let (mut requests, mut count) = (Vec::new(), 0);
        for line in lines {
            encode(&mut requests, &line.as_ref().split_whitespace().collect::<Vec<_>>());
            count += 1;
        }
        self.write(&requests);
        (0..count).map(|_| self.read()).collect()
    }

    /// One field of `INFO`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.run("INFO all").text();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let Some(value) = value else { panic!("INFO has no {field}") };
        value.to_owned()
    }

    /// One counter of `INFO`.
    #[track_caller]
    pub fn stat(&mut self, field: &str) -> usize {
        self.info(field).parse().expect("a whole number")
    }

    /// One value of `CONFIG GET`.
    #[track_caller]
    pub fn config(&mut self, name: &str) -> String {
        self.call(&["CONFIG", "GET", name]).field(name).text()
    }
}
