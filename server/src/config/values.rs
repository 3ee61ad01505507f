//! The types of [`Config`]'s fields, and their text.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use slabline_storage::EvictionPolicy;

use crate::decimal::parse_double;

use super::Config;
use super::directive::Slot;
use super::syntax::{integer, join, position_in, size, words};

pub trait Value {
    fn text(&self) -> Vec<u8>;

    /// Takes text that the directive's syntax has normalized.
    fn assign(&mut self, text: &[u8]) -> Result<(), String>;
}

macro_rules! integer_values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn text(&self) -> Vec<u8> {
                self.to_string().into()
            }

            fn assign(&mut self, text: &[u8]) -> Result<(), String> {
                *self = integer(text).ok_or("argument is too large for this machine")?;
                Ok(())
            }
        }
    )*};
}

integer_values!(u16, u32, u64, usize, i64);

/// A value that is one of a few names.
pub trait Choice: Copy + PartialEq + 'static {
    const NAMES: &[&str];
    const VALUES: &[Self];

    fn name(self) -> &'static str;
}

macro_rules! choices {
    ($type:ty: $($name:literal => $variant:ident),* $(,)?) => {
        impl Choice for $type {
            const NAMES: &[&str] = &[$($name),*];
            const VALUES: &[Self] = &[$(Self::$variant),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }
        }
    };
}

pub(super) use choices;

impl<T: Choice> Value for T {
    fn text(&self) -> Vec<u8> {
        self.name().into()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = T::VALUES[position_in(T::NAMES, text)?];
        Ok(())
    }
}

impl Choice for bool {
    const NAMES: &[&str] = &["no", "yes"];
    const VALUES: &[Self] = &[false, true];

    fn name(self) -> &'static str {
        Self::NAMES[usize::from(self)]
    }
}

choices!(EvictionPolicy:
    "volatile-lru" => VolatileLru, "volatile-lfu" => VolatileLfu, "volatile-random" => VolatileRandom,
    "volatile-ttl" => VolatileTtl, "volatile-lrm" => VolatileLrm, "allkeys-lru" => AllKeysLru,
    "allkeys-lfu" => AllKeysLfu, "allkeys-random" => AllKeysRandom, "allkeys-lrm" => AllKeysLrm,
    "noeviction" => NoEviction,
);

/// Which clients may use a dangerous feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    No,
    Yes,
    Local,
}

choices!(Exposure: "no" => No, "yes" => Yes, "local" => Local);

impl Exposure {
    pub fn allows(self, client_is_local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && client_is_local)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelDefault {
    All,
    None,
}

choices!(ChannelDefault: "allchannels" => All, "resetchannels" => None);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendFsync {
    EverySecond,
    Always,
    Never,
}

choices!(AppendFsync: "everysec" => EverySecond, "always" => Always, "no" => Never);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    Ignored,
    Required,
    Optional,
}

choices!(ClientCertificates: "no" => Ignored, "yes" => Required, "optional" => Optional);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncLoad {
    Disabled,
    OnEmptyDb,
    SwapDb,
    FlushDb,
}

choices!(SyncLoad: "disabled" => Disabled, "on-empty-db" => OnEmptyDb, "swapdb" => SwapDb, "flushdb" => FlushDb);

impl Value for Vec<u8> {
    fn text(&self) -> Vec<u8> {
        self.clone()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = text.to_vec();
        Ok(())
    }
}

pub fn as_path(text: &[u8]) -> &Path {
    OsStr::from_bytes(text).as_ref()
}

impl Value for Vec<f64> {
    fn text(&self) -> Vec<u8> {
        join(self).into()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = words(text).into_iter().filter_map(parse_double).collect();
        Ok(())
    }
}

impl Value for PathBuf {
    fn text(&self) -> Vec<u8> {
        self.as_os_str().as_bytes().to_vec()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = as_path(text).into();
        Ok(())
    }
}

impl Value for Option<PathBuf> {
    fn text(&self) -> Vec<u8> {
        self.as_ref().map(Value::text).unwrap_or_default()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = (!text.is_empty()).then(|| as_path(text).into());
        Ok(())
    }
}

/// A relative `dir` starts from the one before it, as it does in Redis, which moves there.
pub const DIR: Slot = Slot::Field {
    get: |config| config.dir.text(),
    set: |config: &mut Config, text| {
        let path = if text.is_empty() { PathBuf::new() } else { config.dir.join(as_path(text)) };
        let dir = path.canonicalize().map_err(|error| os_message(&error))?;
        if !dir.is_dir() {
            return Err("Not a directory".into());
        }
        config.dir = dir;
        Ok(())
    },
};

/// The system's words for an error, without the number that Rust adds.
pub fn os_message(error: &std::io::Error) -> String {
    let message = error.to_string();
    message.split(" (os error").next().unwrap_or_default().into()
}

pub const REQUIREPASS: Slot = Slot::Field {
    get: |config| config.requirepass.clone(),
    set: |config, password| {
        // A tool that sets back the empty value which it read must not remove a password that ACL gave.
        if !(password.is_empty() && config.requirepass.is_empty()) {
            config.users.set_default_password(password);
        }
        config.requirepass.assign(password)
    },
};

pub const SOCKET_PERMISSIONS: Slot = Slot::Field {
    get: |config| format!("{:o}", config.unixsocketperm).into(),
    set: |config, text| {
        let mode = u32::from_str_radix(&String::from_utf8_lossy(text), 8).ok().filter(|&mode| mode <= 0o777);
        config.unixsocketperm = mode.ok_or("argument must be an octal number between 0 and 777")?;
        Ok(())
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// The server runs even if the machine lacks this address.
    pub optional: bool,
}

const NAMED_ADDRESSES: [(&str, IpAddr); 2] =
    [("*", IpAddr::V4(Ipv4Addr::UNSPECIFIED)), ("::*", IpAddr::V6(Ipv6Addr::UNSPECIFIED))];

impl BindAddress {
    fn parse(word: &[u8]) -> Result<Self, String> {
        let word = String::from_utf8_lossy(word).to_ascii_lowercase();
        let host = word.strip_prefix('-').unwrap_or(&word);
        let ip = match NAMED_ADDRESSES.iter().find(|(name, _)| *name == host) {
            Some(&(_, ip)) => Some(ip),
            None => host.parse().ok().or_else(|| resolve(host)),
        };
        let ip =
            ip.ok_or_else(|| format!("'{}' is not an IP address or a known host", host.escape_debug()))?;
        Ok(Self { ip, optional: word.starts_with('-') })
    }

    fn text(&self) -> String {
        let name = NAMED_ADDRESSES.iter().find(|(_, ip)| *ip == self.ip);
        let host = name.map_or_else(|| self.ip.to_string(), |&(name, _)| name.into());
        if self.optional { format!("-{host}") } else { host }
    }
}

/// A host's first IPv4 address, which is the one that Redis binds, or else its first of any kind.
fn resolve(host: &str) -> Option<IpAddr> {
    if host == "localhost" {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    // The resolver would read a slip such as `0` or `10.1` as some other address.
    let is_name = host.bytes().any(|byte| byte.is_ascii_alphabetic())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if !is_name {
        return None;
    }
    (host, 0).to_socket_addrs().ok()?.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6)
}

impl Value for Vec<BindAddress> {
    fn text(&self) -> Vec<u8> {
        join(self.iter().map(BindAddress::text)).into()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        const MAX_ADDRESSES: usize = 16;
        let hosts = words(text);
        if hosts.len() > MAX_ADDRESSES {
            return Err("Too many bind addresses specified.".into());
        }
        *self = hosts.into_iter().map(BindAddress::parse).collect::<Result<_, _>>()?;
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientMemory {
    Bytes(u64),
    /// Of `maxmemory`.
    Percent(u64),
}

impl Value for ClientMemory {
    fn text(&self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes.text(),
            Self::Percent(percent) => format!("{percent}%").into(),
        }
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        *self = match text.strip_suffix(b"%").and_then(integer) {
            Some(0) => Self::Bytes(0),
            Some(percent @ 1..=100) => Self::Percent(percent),
            Some(_) => return Err("percentage argument must be less or equal to 100".into()),
            None => Self::Bytes(size(text).ok_or("argument must be a memory or percent value")?),
        };
        Ok(())
    }
}

/// How many bytes of unsent replies disconnect a client. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: u64,
    pub soft_bytes: u64,
    /// How long a client may stay above `soft_bytes`.
    pub soft_secs: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Value for OutputLimits {
    fn text(&self) -> Vec<u8> {
        let classes = [("normal", self.normal), ("slave", self.replica), ("pubsub", self.pubsub)];
        join(classes.map(|(class, limit)| {
            format!("{class} {} {} {}", limit.hard_bytes, limit.soft_bytes, limit.soft_secs)
        }))
        .into()
    }

    /// Changes only the classes that `text` names.
    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        let words = words(text);
        let (limits, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, secs] in limits {
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut self.normal,
                b"replica" | b"slave" => &mut self.replica,
                b"pubsub" => &mut self.pubsub,
                _ => return Err("Invalid client class specified in buffer limit configuration.".into()),
            };
            let (Some(hard_bytes), Some(soft_bytes), Some(soft_secs)) =
                (size(hard), size(soft), integer(secs))
            else {
                return Err(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration.".into()
                );
            };
            *limit = OutputLimit { hard_bytes, soft_bytes, soft_secs };
        }
        Ok(())
    }
}

/// A snapshot is due `secs` after the last one, given at least `changes` writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub secs: u64,
    pub changes: u64,
}

impl Value for Vec<SavePoint> {
    fn text(&self) -> Vec<u8> {
        join(self.iter().flat_map(|point| [point.secs, point.changes])).into()
    }

    fn assign(&mut self, text: &[u8]) -> Result<(), String> {
        let point = |pair: &[&[u8]]| {
            Some(SavePoint {
                secs: integer(pair[0]).filter(|&secs| secs > 0)?,
                changes: integer(pair.get(1)?)?,
            })
        };
        *self = words(text).chunks(2).map(point).collect::<Option<_>>().ok_or("Invalid save parameters")?;
        Ok(())
    }
}
