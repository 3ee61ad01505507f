//! The commands of cluster mode, which answer as they do in a Redis that runs without it. Clients and
//! `redis-cli` tell a lone server by this exact error.

use super::prelude::*;

const SUMMARY: &str = "Fails: there is no cluster mode.";
const RECONFIGURES: u32 = ADMIN | WHILE_STALE | NO_ASYNC_LOADING;
const VARIES: &[&str] = &["nondeterministic_output"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "cluster", categories: 0, rows: &[
    disabled("asking", 1, FAST, "3.0.0").acl(category::CONNECTION),
    disabled("readonly", 1, ANY_TIME | FAST, "3.0.0").acl(category::CONNECTION),
    disabled("readwrite", 1, ANY_TIME | FAST, "3.0.0").acl(category::CONNECTION),
    container("cluster").doc("3.0.0", "", SUMMARY),
    disabled("cluster|addslots", -3, RECONFIGURES, "3.0.0"),
    disabled("cluster|addslotsrange", -4, RECONFIGURES, "7.0.0"),
    disabled("cluster|bumpepoch", 2, RECONFIGURES, "3.0.0").tips(VARIES),
    disabled("cluster|count-failure-reports", 3, ADMIN | ANY_TIME, "3.0.0").tips(VARIES),
    disabled("cluster|countkeysinslot", 3, WHILE_STALE, "3.0.0"),
    disabled("cluster|delslots", -3, RECONFIGURES, "3.0.0"),
    disabled("cluster|delslotsrange", -4, RECONFIGURES, "7.0.0"),
    disabled("cluster|failover", -2, RECONFIGURES, "3.0.0"),
    disabled("cluster|flushslots", 2, RECONFIGURES, "3.0.0"),
    disabled("cluster|forget", 3, RECONFIGURES, "3.0.0"),
    disabled("cluster|getkeysinslot", 4, WHILE_STALE, "3.0.0").tips(VARIES),
    disabled("cluster|help", 2, ANY_TIME, "5.0.0"),
    disabled("cluster|info", 2, ANY_TIME, "3.0.0").tips(VARIES),
    disabled("cluster|keyslot", 3, ANY_TIME, "3.0.0"),
    disabled("cluster|links", 2, ANY_TIME, "7.0.0").tips(VARIES),
    disabled("cluster|meet", -4, RECONFIGURES, "3.0.0"),
    disabled("cluster|myid", 2, ANY_TIME, "3.0.0"),
    disabled("cluster|myshardid", 2, ANY_TIME, "7.2.0").tips(VARIES),
    disabled("cluster|nodes", 2, ANY_TIME, "3.0.0").tips(VARIES),
    disabled("cluster|replicas", 3, ADMIN | ANY_TIME, "5.0.0").tips(VARIES),
    disabled("cluster|replicate", 3, RECONFIGURES, "3.0.0"),
    disabled("cluster|reset", -2, ADMIN | NO_SCRIPT | WHILE_STALE, "3.0.0"),
    disabled("cluster|saveconfig", 2, RECONFIGURES, "3.0.0"),
    disabled("cluster|set-config-epoch", 3, RECONFIGURES, "3.0.0"),
    disabled("cluster|setslot", -4, RECONFIGURES, "3.0.0"),
    disabled("cluster|shards", 2, ANY_TIME, "7.0.0").tips(VARIES),
    disabled("cluster|slaves", 3, ADMIN | ANY_TIME, "3.0.0").tips(VARIES),
    disabled("cluster|slots", 2, ANY_TIME, "3.0.0").tips(VARIES),
]};

const fn disabled(name: &'static str, arity: i32, flags: u32, since: &'static str) -> Command {
    row(name, arity, flags, |_, _| Err(Error::fixed("ERR This instance has cluster support disabled")))
        .doc(since, "", SUMMARY)
}
