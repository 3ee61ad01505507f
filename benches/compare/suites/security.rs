//! The cost of access control.

use super::strings::{GET, MSET, SET, USUAL};
use crate::speed::{Data, Row, row};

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
    vec![row("GET as a restricted user", RESTRICTED, GET), row("SET as a restricted user", RESTRICTED, SET)]
}
