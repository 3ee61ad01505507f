//! Commands on the connection and the server, on channels, and on scripts.

use super::rows_of;
use crate::speed::{Data, Row};

const LIBRARY: &str = "FUNCTION LOAD `#!lua name=bench\n\
    redis.register_function{function_name='read', flags={'no-writes'}, \
    callback=function(keys) return redis.call('get', keys[1]) end}` => bench";

pub fn rows() -> Vec<Row> {
    let scripts = &["SET key:{key} {value} => +OK", LIBRARY, "SCRIPT LOAD `return 1` => <bulk>"];
    let data = Data { scripts, keys: 1000, items: 1, ..Data::EMPTY };
    rows_of(QUICK, "", data, 64).chain(rows_of(SLOW, "", data, 4)).collect()
}

const QUICK: &[&str] = &[
    "PING => +PONG",
    "ECHO {value} => {value}",
    "TIME => <array:2>",
    "LASTSAVE => <int>",
    "ROLE => <array>",
    "WAIT 0 0 => :0",
    "WAITAOF 0 0 0 => <array:2>",
    "HELLO 2 => <array>",
    "AUTH default any => +OK",
    "RESET => +RESET",
    "CLIENT ID => <int>",
    "CLIENT SETNAME worker => +OK ; CLIENT GETNAME => worker",
    "CLIENT SETINFO LIB-NAME bench => +OK",
    "CLIENT INFO => <bulk>",
    "CLIENT LIST => <bulk>",
    "CLIENT TRACKING ON => +OK ; GET key:{key} => {value} ; CLIENT TRACKING OFF => +OK",
    "CONFIG GET maxmemory => <array:2>",
    "CONFIG SET maxmemory-samples 5 => +OK",
    "ACL WHOAMI => default",
    "ACL GETUSER default => <array>",
    "ACL DRYRUN default GET key => +OK",
    "COMMAND COUNT => <int>",
    "COMMAND INFO get => <array:1>",
    "COMMAND GETKEYS MSET a 1 b 2 => [ a b ]",
    "SLOWLOG LEN => <int>",
    "LATENCY LATEST => [ ]",
    "MODULE LIST => <any>",
    "KEYRULE LIST => [ ]",
    "TOPKEYS BIG => <any>",
    "INFO replication => <bulk>",
    "PUBLISH channel {value} => :0",
    "SPUBLISH channel {value} => :0",
    "PUBSUB NUMSUB channel => [ channel :0 ]",
    "SUBSCRIBE c{key} => [ subscribe c{key} :1 ] ; UNSUBSCRIBE c{key} => [ unsubscribe c{key} :0 ]",
    "PSUBSCRIBE c{key}* => [ psubscribe c{key}* :1 ] ; PUNSUBSCRIBE c{key}* => [ punsubscribe c{key}* :0 ]",
    "SSUBSCRIBE c{key} => [ ssubscribe c{key} :1 ] ; SUNSUBSCRIBE c{key} => [ sunsubscribe c{key} :0 ]",
    "EVAL `return redis.call('set', KEYS[1], ARGV[1])` 1 key:{key} {value} => +OK",
    "EVAL_RO `return redis.call('get', KEYS[1])` 1 key:{key} => {value}",
    "EVAL_RO `return cjson.encode(cjson.decode(ARGV[1]))` 0 [1,2.5,true,[4,5,6]] => <bulk>",
    "EVAL_RO `local sum = 0 for n = 1, 1000 do sum = sum + n end return sum` 0 => :500500",
    "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => :1",
    "EVALSHA_RO e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => :1",
    "SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db => [ :1 ]",
    "SCRIPT LOAD `return 1` => <bulk>",
    "FCALL read 1 key:{key} => {value}",
    "FCALL_RO read 1 key:{key} => {value}",
    "FUNCTION LIST => <any>",
    "SWAPDB 0 1 => +OK ; SWAPDB 0 1 => +OK",
];

const SLOW: &[&str] = &[
    "INFO => <bulk>",
    "INFO everything => <bulk>",
    "CONFIG GET * => <array>",
    "COMMAND => <array>",
    "COMMAND DOCS => <array>",
    "MEMORY STATS => <array>",
    "SET key {value} => +OK ; FLUSHDB => +OK",
    "SET key {value} => +OK ; FLUSHALL => +OK",
];
