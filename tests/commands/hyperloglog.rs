use crate::transcript::{Conversation, transcript};

fn add_numbers(conversation: &mut Conversation, key: &str, numbers: std::ops::Range<u32>) {
    let elements: Vec<_> = numbers.map(|number| number.to_string()).collect();
    conversation.play(&format!("PFADD {key} {} => :1", elements.join(" ")));
}

#[test]
fn the_string_is_the_one_that_redis_makes() {
    transcript(
        r#"
        PFADD a              => :1
        PFADD a              => :0
        GET a                => "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x7f\xff"
        PEXPIRE a 5000
        PFADD a x y z        => :1
        PFADD a z            => :0
        PFDEBUG DECODE a     => "Z:8581 v:1,1 Z:6350 v:3,1 Z:1441 v:2,1 z:9"
        PFCOUNT a            => :3
        @restart
        GET a                => "HYLL\x01\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00a\x84\x80X\xcd\x88E\xa0\x84\x08"
        PFDEBUG TODENSE a    => :1
        PFDEBUG TODENSE a    => :0
        @restart
        PFDEBUG ENCODING a   => +dense
        PFCOUNT a a missing  => :3
        PTTL a               => :5000
        PFSELFTEST           => +OK
        "#,
    );
}

#[test]
fn counts_and_sizes_are_those_of_redis_in_both_forms() {
    let mut conversation = Conversation::new();
    add_numbers(&mut conversation, "few", 0..1000);
    add_numbers(&mut conversation, "more", 500..1800);
    add_numbers(&mut conversation, "many", 1000..30_000);
    conversation.play(
        "PFCOUNT few             => :1001
         STRLEN few              => :1923
         PFCOUNT many            => :28879
         PFCOUNT few more many   => :29850
         PFMERGE copy more       => +OK
         PFDEBUG ENCODING copy   => +sparse
         PFMERGE copy few        => +OK
         PFMERGE few many        => +OK
         @restart
         PFDEBUG ENCODING copy   => +dense
         PFCOUNT copy            => :1805
         PFCOUNT few             => :29850
         CONFIG SET hll-sparse-max-bytes 0
         PFADD tiny x
         STRLEN tiny             => :12304",
    );
}

#[test]
fn a_corrupt_or_foreign_string_is_an_error_and_stays_as_it_is() {
    transcript(
        r#"
        PFADD a x
        APPEND a hello   => :25
        PFCOUNT a        => -INVALIDOBJ Corrupted HLL object detected
        PFADD a y        => -INVALIDOBJ Corrupted HLL object detected
        PFMERGE new a    => -INVALIDOBJ Corrupted HLL object detected
        PFDEBUG GETREG a => -INVALIDOBJ Corrupted HLL object detected
        STRLEN a         => :25
        EXISTS new       => :0
        SETRANGE a 4 "\x00"
        PFCOUNT a        => -WRONGTYPE Key is not a valid HyperLogLog string value.
        SET n 12
        PFADD n x        => -WRONGTYPE Key is not a valid HyperLogLog string value.
        RPUSH l x
        PFMERGE l        => -WRONGTYPE Operation against a key holding the wrong kind of value
        "#,
    );
}

#[test]
fn a_count_is_a_write_only_while_it_fills_the_cache() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        PFADD a x
        PFCOUNT a a
        PFCOUNT a
        PFCOUNT a
        PFADD a x
        EVAL_RO "return redis.call('PFCOUNT', 'a')" 0 => -ERR Write commands are not allowed from read-only scripts...
        "#,
    );
    assert_eq!(conversation.logged(), ["select 0", "PFADD a x", "PFCOUNT a"]);
}
