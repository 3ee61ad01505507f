//! Lists.

use std::collections::VecDeque;

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

fn in_both_encodings(text: &str) {
    for size in [-2, 1] {
        transcript(&format!("CONFIG SET list-max-listpack-size {size}\n{text}"));
    }
}

#[test]
fn pushes_and_pops_work_at_either_end() {
    in_both_encodings(
        r#"
        RPUSH l c 4 05        => :3
        LPUSH l b a           => :5
        LPUSHX l ""           => :6
        RPUSHX l y z          => :8
        LPOP l                => ""
        RPOP l                => "z"
        LPOP l 0              => *[]
        LPOP l 2              => *["a", "b"]
        @restart
        LLEN l                => :4
        RPOP l 9              => *["y", "05", "4", "c"]
        EXISTS l              => :0
        "#,
    );
}

#[test]
fn a_missing_key_is_an_empty_list() {
    transcript(
        "
        LMPOP 1 none RIGHT         => *-1
        LPOP none                  => $-1
        LPOP none 2                => *-1
        LINSERT none AFTER p x     => :0
        LPUSHX none x              => :0
        RPUSHX none x              => :0
        LSET none 0 x              => -ERR no such key
        LINDEX none x              => $-1
        LRANGE none 0 -1           => *[]
        LTRIM none 0 1             => +OK
        LREM none 0 x              => :0
        LPOS none x                => $-1
        LPOS none x COUNT 0        => *[]
        RPOPLPUSH none other       => $-1
        DBSIZE                     => :0
        HELLO 3
        LPOP none 2                => _
        ",
    );
}

#[test]
fn positions_count_from_either_end() {
    in_both_encodings(
        r#"
        RPUSH l a b c d e
        LINDEX l -5           => "a"
        LINDEX l -6           => $-1
        LINDEX l 5            => $-1
        LSET l -2 D           => +OK
        LSET l 4294967296 x   => -ERR index out of range
        LSET l 5 x            => -ERR index out of range
        LRANGE l -2 99        => *["D", "e"]
        LRANGE l 0 -6         => *[]
        LRANGE l 3 2          => *[]
        LTRIM l 1 -2          => +OK
        LRANGE l -9223372036854775808 9223372036854775807 => *["b", "c", "D"]
        LTRIM l 3 9           => +OK
        EXISTS l              => :0
        "#,
    );
}

#[test]
fn elements_are_found_by_value() {
    in_both_encodings(
        r#"
        RPUSH l 1 a 1 01 b 1
        LPOS l 1 RANK 2                    => :2
        LPOS l 1 RANK -1 COUNT 2           => *[:5, :2]
        LPOS l 1 COUNT 0 MAXLEN 3          => *[:0, :2]
        LPOS l a RANK -1 MAXLEN 4          => $-1
        LINSERT l BEFORE 01 x              => :7
        LINSERT l AFTER 1 y                => :8
        LINSERT l AFTER z y                => :-1
        LREM l -2 1                        => :2
        LRANGE l 0 -1                      => *["1", "y", "a", "x", "01", "b"]
        RPUSH same a a a
        LREM same 0 a                      => :3
        EXISTS same                        => :0
        "#,
    );
}

#[test]
fn moves_keep_the_element_and_the_deadline() {
    in_both_encodings(
        r#"
        RPUSH l a b c
        SET text x
        LMOVE l text LEFT LEFT        => -WRONGTYPE...
        LMOVE none text LEFT LEFT     => $-1
        LMOVE l l LEFT RIGHT          => "a"
        LMOVE l l LEFT LEFT           => "b"
        RPOPLPUSH l one               => "a"
        EXPIRE one 100
        RPOPLPUSH one one             => "a"
        @restart
        TTL one                       => :100
        LMPOP 3 none l text RIGHT COUNT 5 => *["l", *["c", "b"]]
        LMPOP 3 l text one LEFT       => -WRONGTYPE...
        LMPOP 2 l one LEFT            => *["one", *["a"]]
        "#,
    );
}

#[test]
fn bad_arguments_change_nothing() {
    transcript(
        r#"
        RPUSH l x
        SET l v GET                   => -WRONGTYPE...
        LPOP l -1                     => -ERR value is out of range, must be positive
        RPOP l 1 2                    => -ERR wrong number of arguments for \'rpop\' command
        LMPOP 0 l LEFT                => -ERR numkeys should be greater than 0
        LMPOP 2 l LEFT                => -ERR syntax error
        LMPOP 1 l LEFT COUNT 0        => -ERR count should be greater than 0
        LMOVE l m LEFT UP             => -ERR syntax error
        LINSERT l BESIDE x y          => -ERR syntax error
        LPOS l x RANK 0               => -ERR RANK can\'t be zero...
        LPOS l x COUNT -1             => -ERR COUNT can\'t be negative
        LPOS l x MAXLEN -1            => -ERR MAXLEN can\'t be negative
        LREM l -9223372036854775808 x => -ERR value is out of range, value must between...
        LTRIM l 1 x                   => -ERR value is not an integer or out of range
        LRANGE l 0 -1                 => *["x"]
        "#,
    );
}

#[test]
fn lrem_agrees_with_a_model_across_pages() {
    let (mut rng, mut server) = (fastrand::Rng::with_seed(3), Conversation::new());
    let values: Vec<_> =
        [1, 2, 30, 31, 300].map(|len| "v".repeat(len)).into_iter().chain(["7".into()]).collect();
    let huge = "h".repeat(9000);
    let mut model: VecDeque<_> =
        (0..4000).map(|at| if at % 700 == 9 { &huge } else { &values[rng.usize(..6)] }).collect();
    server.run(&model.iter().fold("RPUSH l".to_owned(), |request, value| request + " " + value));
    for count in [150, -150, 3, -400, 0].into_iter().cycle().take(40) {
        let value = values.get(rng.usize(..7)).unwrap_or(&huge);
        let mut found: Vec<_> = (0..model.len()).filter(|&at| model[at] == value).collect();
        match count {
            ..0 => _ = found.drain(..found.len().saturating_sub(isize::unsigned_abs(count))),
            0 => {}
            1.. => found.truncate(count as usize),
        }
        found.iter().rev().for_each(|&at| _ = model.remove(at));
        assert_eq!(server.run(&format!("LREM l {count} {value}")).int(), found.len() as i64);
        assert!(
            server.run("LRANGE l 0 -1").items().iter().map(Reply::text).eq(model.iter().copied().cloned())
        );
    }
}
