//! What a replica and its primary say before the stream, or the snapshot, begins.

use slabline_storage::Text;

use super::download::{Download, Ending};
use super::formats::VALKEY_VERSION;
use super::upstream::{Stage, say};
use crate::engine::{Client, ClientKey, Engine, Mode, Server};
use crate::error::without_arguments;

const MAX_LINE_BYTES: usize = 4096;

enum Awaited {
    Login,
    /// The answers to this many `REPLCONF`s. A primary may refuse any of them.
    Settings(usize),
    Verdict,
    /// The length of the snapshot that holds the data at this id and offset.
    Snapshot(String, u64),
}

pub(super) struct Greeting {
    awaited: Awaited,
    settings_count: usize,
    heard: Vec<u8>,
}

impl Greeting {
    pub fn awaits_snapshot(&self) -> bool {
        matches!(self.awaited, Awaited::Snapshot(..))
    }

    /// The next line that is not one of the empty ones which keep the link alive.
    fn next_line(&mut self) -> Result<Option<String>, String> {
        while let Some(end) = memchr::memchr(b'\n', &self.heard[..self.heard.len().min(MAX_LINE_BYTES)]) {
            // A primary without `AUTH` would quote the password.
            let line = without_arguments(self.heard[..end].trim_ascii()).escape_ascii().to_string();
            self.heard.drain(..=end);
            if !line.is_empty() {
                return Ok(Some(line));
            }
        }
        if self.heard.len() < MAX_LINE_BYTES {
            Ok(None)
        } else {
            Err("it does not speak Redis's protocol".into())
        }
    }
}

fn stream_id(word: &str) -> Option<String> {
    (word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| word.into())
}

impl Server {
    pub(super) fn begin_greeting(&mut self, key: ClientKey) {
        let (Some(upstream), Some(client)) = (&mut self.replication.upstream, self.clients.get_mut(key))
        else {
            return;
        };
        // The primary's commands were admitted where they first ran.
        (client.session.mode, client.session.user) = (Mode::PRIMARY | Mode::REPLAYING, None);
        client.session.no_evict = true;
        let (config, output) = (&self.config.replication, &mut client.reply);
        match (&config.primary_user[..], &config.primary_password[..]) {
            (_, []) => {}
            ([], password) => say(output, &[b"AUTH", password]),
            (user, password) => say(output, &[b"AUTH", user, password]),
        }
        let tls_port = if self.config.tls.replication { self.config.tls.port } else { 0 };
        let port = [config.announce_port, tls_port, self.config.port].into_iter().find(|&port| port != 0);
        let port = Text::from(i64::from(port.unwrap_or(0)));
        let settings: [&[&[u8]]; 4] = [
            &[b"REPLCONF", b"listening-port", &port],
            &[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2", b"capa", b"slabline"],
            &[b"REPLCONF", b"version", VALKEY_VERSION],
            &[b"REPLCONF", b"ip-address", &config.announce_ip],
        ];
        let settings_count = settings.len() - usize::from(config.announce_ip.is_empty());
        settings[..settings_count].iter().for_each(|request| say(output, request));
        let awaited = if config.primary_password.is_empty() {
            Awaited::Settings(settings_count)
        } else {
            Awaited::Login
        };
        (upstream.client, upstream.stage) =
            (Some(key), Stage::Greets(Greeting { awaited, settings_count, heard: Vec::new() }));
        self.clients.wake(key);
    }

    fn ask_for_stream(&self, client: &mut Client) {
        let replication = &self.replication;
        let next = Text::from(replication.backlog.as_ref().map_or(-1, |backlog| backlog.end() as i64 + 1));
        let id = if replication.backlog.is_some() { replication.id.as_bytes() } else { b"?" };
        let request: [&[u8]; 4] = [b"PSYNC", id, &next, b"FAILOVER"];
        say(&mut client.reply, &request[..if replication.is_failing_over() { 4 } else { 3 }]);
    }

    fn greeting(&mut self) -> Option<&mut Greeting> {
        let Stage::Greets(greeting) = &mut self.replication.upstream.as_mut()?.stage else { return None };
        Some(greeting)
    }
}

impl Engine<'_> {
    pub(super) fn continue_greeting(&mut self, client: &mut Client) -> Result<(), String> {
        self.server
            .greeting()
            .into_iter()
            .for_each(|greeting| greeting.heard.extend(client.input.take_front()));
        while let Some(greeting) = self.server.greeting()
            && let Some(line) = greeting.next_line()?
        {
            let unexpected = |request| format!("it answered {request} with '{line}'");
            match (&mut greeting.awaited, &Vec::from_iter(line.split(' '))[..]) {
                (Awaited::Login, ["+OK"]) => greeting.awaited = Awaited::Settings(greeting.settings_count),
                (Awaited::Login, _) => return Err(unexpected("AUTH")),
                (Awaited::Settings(left @ 2..), _) => *left -= 1,
                (Awaited::Settings(_), _) => {
                    greeting.awaited = Awaited::Verdict;
                    self.server.ask_for_stream(client);
                }
                (Awaited::Verdict, ["+FULLRESYNC", id, offset]) => {
                    let offset = offset.parse::<i64>().ok().and_then(|offset| offset.try_into().ok());
                    let (id, offset) = stream_id(id).zip(offset).ok_or_else(|| unexpected("PSYNC"))?;
                    greeting.awaited = Awaited::Snapshot(id, offset);
                }
                (Awaited::Verdict, ["+CONTINUE", id @ ..]) => {
                    client.input.put_back(std::mem::take(&mut greeting.heard));
                    if self.server.replication.backlog.is_none() {
                        return Err(unexpected("PSYNC"));
                    }
                    if let Some(id) =
                        id.first().and_then(|id| stream_id(id)).filter(|id| *id != self.server.replication.id)
                    {
                        self.server.rename_stream(id);
                    }
                    log::info!("Going on from offset {} of the primary", self.server.replication.offset());
                    self.server.begin_following();
                }
                (Awaited::Verdict, _) => return Err(unexpected("PSYNC")),
                (Awaited::Snapshot(id, offset), _) => {
                    let ending = Ending::parse(&line).ok_or_else(|| unexpected("PSYNC"))?;
                    let position = (std::mem::take(id), *offset);
                    client.input.put_back(std::mem::take(&mut greeting.heard));
                    log::info!("Receiving a snapshot from the primary");
                    let download = Download::start(position, ending, self)
                        .map_err(|error| format!("cannot take a snapshot in: {error}"))?;
                    if let Some(upstream) = &mut self.server.replication.upstream {
                        upstream.stage = Stage::Downloads(Box::new(download));
                    }
                }
            }
        }
        Ok(())
    }
}
