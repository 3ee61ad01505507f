//! The values that arguments are drawn from.

/// Words between single spaces, so two spaces give an empty one.
pub type Pool = &'static str;

pub fn nth(pool: Pool, choice: u8) -> &'static str {
    pool.split(' ').cycle().nth(usize::from(choice) % 64).expect("a cycle has no end")
}

const KEYS: Pool = "string text list set ints hash timed zset geo hll filter stream new other";
const WORDS: Pool = "a b c 1 2 a 70000 -1 1.5 text  007";
const COUNTS: Pool = "1 2 0 3 -1 1 10 -2 100 1000 -200";
const EXTREMES: Pool = "9223372036854775807 -9223372036854775808 9223372036854775806 -9223372036854775807 \
    18446744073709551615 4611686018427387904 -4611686018427387904 9223372036854775 9223372036854 281474976710655 \
    281474976710656 4294967295 4294967296 2147483647 2147483648 -2147483648 8388607 1048576 65536 16000";
const FLOATS: Pool =
    "1 0 2 1.5 -1 inf -inf -0 0.1 1e308 -1e308 5e-324 1e17 nan 1e4932 0x10 1e-9 0.999999999999";
const IDS: Pool = "1-1 0 2 3-0 4-* 5 > $ - + (1-1 2000000000000-5 18446744073709551615-18446744073709551615 \
    18446744073709551615-* 18446744073709551615 (18446744073709551615-18446744073709551615 (0-0 3-18446744073709551615";
const BOUNDS: Pool = "0 -1 1 2 -inf +inf (1 (2 - + [a (b [c 100 -100 (";
const PATTERNS: Pool = "* a* ? [a-c] *a*a*b [^a] \\ [ # *->a hash->* nosort s*t __key*";

pub const ODD: &[Pool] = &[EXTREMES, KEYS, EXTREMES, FLOATS, IDS, COUNTS, WORDS, PATTERNS];

/// Mostly keys that hold the command's type.
pub fn keys(command: &str, group: &str) -> Pool {
    match group {
        _ if command.starts_with("bf.") => "filter filter new",
        _ if command.starts_with("sort") => "list ints zset set new",
        "string" | "bitmap" => "string text new hll",
        "hyperloglog" => "hll hll new",
        "list" => "list list new other",
        "set" => "set ints new",
        "hash" => "hash timed new",
        "sorted-set" => "zset zset geo new set",
        "geo" => "geo geo new zset",
        "stream" => "stream stream stream new",
        _ => KEYS,
    }
}

/// By the argument's name in the syntax.
pub fn named(name: &str, group: &str) -> Pool {
    match name {
        "id" | "last-id" | "lastid" | "max-deleted-id" => IDS,
        "start" | "end" | "threshold" if group == "stream" => IDS,
        "min" | "max" | "start" | "stop" if group == "sorted-set" => BOUNDS,
        "score" | "increment" | "weight" | "float" | "lowerbound" | "upperbound" | "timeout" => FLOATS,
        "longitude" | "latitude" => "13.4 38 15 0 85.05112878 -85.05112878 180 -180 179.9999",
        "radius" | "width" | "height" => "200 0 1 20000 1e9 inf",
        "error-rate" | "error" => "0.01 0.5 1e-9 0.999 1e-300",
        "unix-time-seconds" => "2000000002 2000000000 1 2000100000",
        "unix-time-milliseconds" => "2000000001000 2000000000001 2000000000000 1 2000100000000",
        "encoding" => "u8 i8 i64 u63 u1 i5",
        "offset" => "0 1 7 #1 100 -1 16000 130000",
        "group" | "consumer" => "a a b",
        "username" => "default a b",
        "rule" => {
            "on nopass >a +@all -@write ~* ~s* %R~l* &* resetchannels off reset (+get ~a) -set +select|1"
        }
        "function" | "library-name" => "call",
        "sha1" => "e0e1f9fabfc9d4800c877a703b823ac0578ff8db",
        "command" | "command-name" => "get set eval sort xread zunionstore config|get georadius",
        "prefix" => "s  t n li",
        "protover" => "3 2",
        "type" => "string zset stream",
        "yes-or-no" => "no yes",
        _ if name.contains("pattern") || name == "parameter" => PATTERNS,
        "value" | "field" | "member" | "member1" | "member2" | "element" | "pivot" | "item" | "arg"
        | "message" | "channel" | "shardchannel" | "password" | "ifeq-value" | "ifne-value" => WORDS,
        _ => COUNTS,
    }
}

pub const SETTINGS: &str = "notify-keyspace-events KEAnm, maxmemory 1, maxmemory 70000, maxmemory 8mb, \
    maxmemory-policy allkeys-lru, maxmemory 3000 maxmemory-policy allkeys-lfu, maxmemory-policy volatile-ttl, \
    maxmemory 1 maxmemory-policy volatile-random, hash-max-listpack-entries 0, hash-max-listpack-value 1, \
    set-max-intset-entries 1, set-max-listpack-entries 0, zset-max-listpack-entries 0, list-max-listpack-size 1, \
    hash-max-listpack-entries 100000 hash-max-listpack-value 100000, list-max-listpack-size -5, \
    zset-max-listpack-entries 100000 zset-max-listpack-value 100000, stream-node-max-entries 1, \
    set-max-intset-entries 100000 set-max-listpack-entries 100000 set-max-listpack-value 100000, \
    slowlog-log-slower-than 0, latency-monitor-threshold 1, tracking-table-max-keys 1, timeout 1, requirepass a, \
    rdbcompression no, maxmemory-clients 1000";

/// All but the one that reads `/proc`.
pub const INFO_SECTIONS: &str =
    "clients, persistence, stats, replication, commandstats, errorstats, latencystats, keyspace";

/// The rest of its request is another command.
pub const CALLER: &str = "redis.setresp(#ARGV % 2 + 2) return redis.pcall(unpack(ARGV))";

pub const SCRIPTS: &[&str] = &[
    CALLER,
    "return 1",
    CALLER,
    "redis.call('append', KEYS[1], ARGV[1]) return redis.call('incr', KEYS[1])",
    CALLER,
    "return {{err = ARGV[1]}, {ok = ARGV[1]}, {double = tonumber(ARGV[1])}, {big_number = ARGV[1]}, {map = {a = ARGV}}}",
    "return {verbatim_string = {format = ARGV[1], string = ARGV[2]}}",
    "error(ARGV[1])",
    "return cjson.encode(cjson.decode(ARGV[1]))",
    "return cmsgpack.pack(cmsgpack.unpack(ARGV[1]))",
    "return {struct.unpack(ARGV[1], ARGV[2], ARGV[3])}",
    "return struct.pack(unpack(ARGV))",
    "return string.format(unpack(ARGV))",
    "return {bit.tohex(ARGV[1], ARGV[2]), bit.rol(ARGV[1], ARGV[2]), math.random(ARGV[1], ARGV[2])}",
    "return {unpack(KEYS, ARGV[1], ARGV[2])}",
    "return type(loadstring(ARGV[1]))",
];

pub const LIBRARY: &str = "#!lua name=call
    redis.register_function('call', function(keys, args) return redis.call('rpush', keys[1], unpack(args)) end)";
