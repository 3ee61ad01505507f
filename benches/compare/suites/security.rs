//! The cost of access control and of TLS.

use super::strings::{MSET, USUAL, get_and_set, strings};
use crate::speed::{Data, Row};

/// Every connection is the default user's, and that is checked like any other user.
const RESTRICTED: Data = Data {
    scripts: &[
        MSET,
        "ACL SETUSER default resetkeys ~key:* -@all +get +set +@connection +dbsize +info => +OK",
    ],
    items: 1,
    ..USUAL
};

pub fn rows() -> Vec<Row> {
    let small = [64, 16, 1].map(|depth| get_and_set(&format!("over TLS, depth {depth}"), USUAL, 50, depth));
    let large = get_and_set("over TLS, 100 KB values", strings(3_000, 100 << 10), 50, 1);
    let over_tls = small.into_iter().flatten().chain(large).map(Row::over_tls);
    get_and_set("as a restricted user", RESTRICTED, 50, 64).into_iter().chain(over_tls).collect()
}
