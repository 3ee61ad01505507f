//! Sets and their algebra.

use std::collections::BTreeSet;

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

const NEVER_PACKED: &str = "CONFIG SET set-max-intset-entries 0 set-max-listpack-entries 0";

fn in_both_encodings(text: &str) {
    transcript(text);
    transcript(&format!("{NEVER_PACKED}\n{text}"));
}

fn members(reply: &Reply) -> BTreeSet<String> {
    let members: BTreeSet<_> = reply.items().iter().map(Reply::text).collect();
    assert_eq!(members.len(), reply.items().len(), "a member is repeated in {reply:?}");
    members
}

fn fill(server: &mut Conversation, key: &str, numbers: impl Iterator<Item = usize>) -> BTreeSet<String> {
    let name = |number| if number % 5 == 4 { format!("m{number}") } else { format!("{number}") };
    let model: BTreeSet<_> = numbers.map(name).collect();
    server.run(&model.iter().fold(format!("SADD {key}"), |request, member| request + " " + member));
    model
}

#[test]
fn a_member_counts_once() {
    in_both_encodings(
        r#"
        SADD s a a 1 01           => :3
        SREM s a a z              => :1
        SCARD s PING              => -ERR wrong number of arguments for \'scard\' command
        SCARD s                   => :2
        SISMEMBER s 1             => :1
        SISMEMBER none x          => :0
        SMISMEMBER s 01 a 1       => *[:1, :0, :1]
        SSCAN s 0 MATCH 0*        => *["0", *["01"]]
        SSCAN none 0              => *["0", *[]]
        SREM s 1 01               => :2
        EXISTS s                  => :0
        "#,
    );
}

#[test]
fn small_sets_keep_numeric_or_insertion_order() {
    transcript(
        r#"
        SADD n 30 -1 4
        SADD m 7 4
        SADD t b c a
        SMEMBERS n            => *["-1", "4", "30"]
        SUNION n m            => *["-1", "4", "7", "30"]
        SDIFF n m             => *["-1", "30"]
        SINTERSTORE u t t     => :3
        HELLO 3
        SMEMBERS u            => ~["b", "c", "a"]
        SINTER n m            => ~["4"]
        SRANDMEMBER m 5       => *["4", "7"]
        SPOP m 5              => ~["4", "7"]
        SPOP m 1              => ~[]
        CONFIG SET set-max-intset-entries 2
        SADD many 3 1 2
        SMEMBERS many         => ~["3", "1", "2"]
        "#,
    );
}

#[test]
fn a_count_changes_the_shape_of_a_pick() {
    in_both_encodings(
        r#"
        SADD solo only
        SRANDMEMBER solo          => "only"
        SRANDMEMBER solo 1        => *["only"]
        SRANDMEMBER solo -2       => *["only", "only"]
        SRANDMEMBER solo 0        => *[]
        SRANDMEMBER solo -9223372036854775807 => -ERR value is out of range
        SRANDMEMBER none          => $-1
        SRANDMEMBER none 1        => *[]
        SPOP solo -1              => -ERR value is out of range, must be positive
        SPOP solo 1 2             => -ERR syntax error
        SPOP solo 0               => *[]
        SPOP solo 1               => *["only"]
        SPOP solo                 => $-1
        "#,
    );
}

#[test]
fn smove_checks_both_keys_first() {
    in_both_encodings(
        r#"
        SADD s a
        SET text x
        EXPIRE s 100
        SMOVE s text a        => -WRONGTYPE...
        SMOVE none text a     => :0
        SMOVE s s a           => :1
        TTL s                 => :100
        SMOVE s t b           => :0
        SMOVE s t a           => :1
        EXISTS s              => :0
        SMEMBERS t            => *["a"]
        "#,
    );
}

#[test]
fn a_stored_result_replaces_the_value_and_its_deadline() {
    in_both_encodings(
        "
        SADD src m
        SET d1 old EXAT 7000000000
        SET text x
        SINTERSTORE d1 none text      => -WRONGTYPE...
        EXPIRETIME d1                 => :7000000000
        SDIFFSTORE d1 src none        => :1
        EXPIRETIME d1                 => :-1
        SUNIONSTORE text none         => :0
        EXISTS text                   => :0
        SINTERCARD 3 a b              => -ERR Number of keys can\\'t be greater than number of args
        SINTERCARD 1 a LIMIT -1       => -ERR LIMIT can\\'t be negative
        ",
    );
}

#[test]
fn the_log_repeats_what_spop_chose() {
    for len in [20, 700] {
        let mut server = Conversation::new();
        let mut model = fill(&mut server, "s", 0..len);
        assert!(model.remove(&server.run("SPOP s").text()));
        for count in [3, len / 2] {
            let popped = members(&server.run(&format!("SPOP s {count}")));
            assert!(popped.len() == count && popped.is_subset(&model));
            model = &model - &popped;
        }
        server.restart();
        assert_eq!(members(&server.run("SMEMBERS s")), model);
        server.play("SPOP s 1000\n@restart\nEXISTS s => :0");
    }
}

#[test]
fn a_packed_result_does_not_take_the_order_of_a_table() {
    let mut server = Conversation::new();
    fill(&mut server, "a", 0..1000);
    fill(&mut server, "b", 993..2000);
    server.play(
        r#"
        SINTERSTORE c a b     => :7
        SMEMBERS c            => *["993", "995", "996", "997", "998", "m994", "m999"]
        "#,
    );
}

#[test]
fn the_algebra_agrees_with_a_model_at_every_mix_of_sizes() {
    let (mut rng, mut server) = (fastrand::Rng::with_seed(5), Conversation::new());
    let models: Vec<_> = [0, 3, 40, 100, 300, 1800]
        .map(|len| (len, fill(&mut server, &format!("s{len}"), (0..len).map(|_| rng.usize(..len * 3)))))
        .into();
    for _ in 0..40 {
        let inputs: Vec<_> = (0..rng.usize(1..4)).map(|_| &models[rng.usize(..models.len())]).collect();
        let keys: String = inputs.iter().map(|(len, _)| format!(" s{len}")).collect();
        let fold = |combine: fn(&BTreeSet<String>, &BTreeSet<String>) -> BTreeSet<String>| {
            inputs[1..].iter().fold(inputs[0].1.clone(), |result, (_, next)| combine(&result, next))
        };
        let common = fold(|left, right| left & right);
        let limited = server.run(&format!("SINTERCARD {}{keys} LIMIT 50", inputs.len()));
        assert_eq!(limited.int(), common.len().min(50) as i64);
        let (any, only) = (fold(|left, right| left | right), fold(|left, right| left - right));
        for (command, expected) in [("SINTER", common), ("SUNION", any), ("SDIFF", only)] {
            assert_eq!(members(&server.run(&format!("{command}{keys}"))), expected, "{command}{keys}");
            assert_eq!(server.run(&format!("{command}STORE result{keys}")).int(), expected.len() as i64);
            assert_eq!(members(&server.run("SMEMBERS result")), expected, "{command}STORE{keys}");
        }
    }
}
