//! What a row says of its command and of its keys. Sets of flags are plain integers so that rows can
//! join them with `|` in constants.

/// Declares the bits of a set, and lists them with the names that `COMMAND` gives them, in its order.
macro_rules! flag_set {
    ($names:ident: $($(#[$doc:meta])* $flag:ident = $name:literal,)*) => {
        pub const $names: &[(u32, &str)] = &[$(($flag, $name)),*];
        flag_set!(@bits 1; $($(#[$doc])* $flag)*);
    };
    (@bits $bit:expr; $(#[$doc:meta])* $flag:ident $($rest:tt)*) => {
        $(#[$doc])*
        pub const $flag: u32 = $bit;
        flag_set!(@bits $flag << 1; $($rest)*);
    };
    (@bits $bit:expr;) => {};
}

flag_set! { FLAG_NAMES:
    WRITE = "write",
    READ = "readonly",
    /// May use more memory, so eviction comes first and can refuse it.
    GROWS = "denyoom",
    ADMIN = "admin",
    PUBSUB = "pubsub",
    NO_SCRIPT = "noscript",
    BLOCKING = "blocking",
    WHILE_LOADING = "loading",
    WHILE_STALE = "stale",
    SKIP_MONITOR = "skip_monitor",
    SKIP_SLOWLOG = "skip_slowlog",
    ASKING = "asking",
    FAST = "fast",
    NO_AUTH = "no_auth",
    NO_MANDATORY_KEYS = "no_mandatory_keys",
    NO_ASYNC_LOADING = "no_async_loading",
    NO_MULTI = "no_multi",
    /// Derived from the row's keys.
    MOVABLE_KEYS = "movablekeys",
    WHILE_BUSY = "allow_busy",
}

// `COMMAND` does not show the following.

/// Not `FAST` in Redis, but as quick as those are while its request is short.
pub const BRIEF: u32 = 1 << 31;
/// Runs other commands, which may write, or caches what it reads. Eviction comes first, but does not refuse it.
pub const MAY_WRITE: u32 = 1 << 30;
/// Runs at once even inside `MULTI`.
pub const NEVER_QUEUED: u32 = 1 << 29;
/// Allowed to a RESP2 client that has subscribed.
pub const WHILE_SUBSCRIBED: u32 = 1 << 28;
/// Changes its key's string in place.
pub const EDITS_STRING: u32 = 1 << 24;
/// Sends messages, so `CLIENT PAUSE WRITE` holds it.
pub const PUBLISHES: u32 = 1 << 27;
/// `DEBUG` and the loading of modules, which the config must enable. Derived from the row's name.
pub const PROTECTED: u32 = 1 << 22;
/// A memcached command that was sent with `noreply`.
pub const NO_REPLY: u32 = 1 << 19;

/// Works whatever the state of the data.
pub const ANY_TIME: u32 = WHILE_LOADING | WHILE_STALE;

flag_set! { KEY_FLAG_NAMES:
    RO = "RO",
    RW = "RW",
    OW = "OW",
    RM = "RM",
    ACCESS = "access",
    UPDATE = "update",
    INSERT = "insert",
    DELETE = "delete",
    NOT_KEY = "not_key",
    INCOMPLETE = "incomplete",
    VARIABLE = "variable_flags",
}

/// ACL categories.
pub mod category {
    pub fn named(name: &[u8]) -> Option<u32> {
        NAMES
            .iter()
            .find(|(_, known)| name.eq_ignore_ascii_case(known.as_bytes()))
            .map(|(category, _)| *category)
    }

    flag_set! { NAMES:
        KEYSPACE = "keyspace",
        READ = "read",
        WRITE = "write",
        SET = "set",
        SORTED_SET = "sortedset",
        LIST = "list",
        HASH = "hash",
        STRING = "string",
        BITMAP = "bitmap",
        HYPERLOGLOG = "hyperloglog",
        GEO = "geo",
        STREAM = "stream",
        PUBSUB = "pubsub",
        ADMIN = "admin",
        FAST = "fast",
        SLOW = "slow",
        BLOCKING = "blocking",
        DANGEROUS = "dangerous",
        CONNECTION = "connection",
        TRANSACTION = "transaction",
        SCRIPTING = "scripting",
        BLOOM = "bloom",
    }
}

/// The names of the flags that are set.
pub fn names_of(
    flags: u32,
    names: &'static [(u32, &'static str)],
) -> impl Iterator<Item = &'static str> + Clone {
    names.iter().filter(move |(flag, _)| flags & flag != 0).map(|(_, name)| *name)
}
