use std::collections::HashSet;

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

/// Plays `text` with packed hashes, and again with large ones.
#[track_caller]
pub fn in_both_encodings(text: &str) {
    for entries in [128, 0] {
        transcript(&format!("CONFIG SET hash-max-listpack-entries {entries}\n{text}"));
    }
}

fn with_fields(len: usize) -> Conversation {
    let mut conversation = Conversation::new();
    let pairs: String = (0..len).map(|n| format!(" f{n} {n}")).collect();
    conversation.play(&format!("HSET h{pairs} => :{len}"));
    conversation
}

fn texts(reply: &Reply) -> Vec<String> {
    reply.items().iter().map(Reply::text).collect()
}

#[test]
fn fields_are_set_read_and_deleted() {
    in_both_encodings(
        r#"
        HSET h f old f new 1 01 => :2
        HMSET h "" -12          => +OK
        HSETNX h f other        => :0
        HSETNX h g ""           => :1
        HGET h f                => "new"
        HMGET h 1 01 "" g       => *["01", $-1, "-12", ""]
        HEXISTS h g             => :1
        HEXISTS h none          => :0
        HSTRLEN h ""            => :3
        HSTRLEN h none          => :0
        HDEL h f f none         => :1
        HGETDEL h FIELDS 2 1 1  => *["01", $-1]
        @restart
        HLEN h                  => :2
        HDEL h "" g             => :2
        EXISTS h                => :0
        "#,
    );
}

#[test]
fn a_missing_key_is_an_empty_hash() {
    transcript(
        r#"
        HGET none f               => $-1
        HMGET none f g            => *[$-1, $-1]
        HLEN none                 => :0
        HGETALL none              => *[]
        HDEL none f               => :0
        HGETDEL none FIELDS 1 f   => *[$-1]
        HRANDFIELD none           => $-1
        HRANDFIELD none -5        => *[]
        HSCAN none 0              => *["0", *[]]
        HSCAN none 7 NONSENSE     => *["0", *[]]
        DBSIZE                    => :0
        "#,
    );
}

#[test]
fn a_failed_hello_leaves_hashes_flat() {
    transcript(
        r#"
        HELLO 3 AUTH onlyone         => -ERR ...
        HELLO 3 AUTH nobody nothing  => -WRONGPASS ...
        HELLO 3 SETNAME 'has space'  => -ERR ...
        HELLO three                  => -ERR ...
        HGETALL none                 => *[]
        "#,
    );
}

#[test]
fn a_small_hash_keeps_its_order_until_it_outgrows_a_limit() {
    transcript(
        r#"
        CONFIG SET hash-max-listpack-entries 3 hash-max-listpack-value 4
        HSET s b 1 a 2
        HSET s c 3 b four
        OBJECT ENCODING s  => "listpack"
        HGETALL s          => *["b", "four", "a", "2", "c", "3"]
        HKEYS s            => *["b", "a", "c"]
        HVALS s            => *["four", "2", "3"]
        HSET s d 5
        OBJECT ENCODING s  => "hashtable"
        HSET v f fives
        OBJECT ENCODING v  => "hashtable"
        "#,
    );
}

#[test]
fn resp3_has_maps_and_pairs() {
    in_both_encodings(
        r#"
        HSET h f v
        HRANDFIELD h -2 WITHVALUES => *["f", "v", "f", "v"]
        HELLO 3
        HGETALL h                  => %["f", "v"]
        HGETALL none               => %[]
        HRANDFIELD h -2 WITHVALUES => *[*["f", "v"], *["f", "v"]]
        HRANDFIELD h 2 WITHVALUES  => *[*["f", "v"]]
        HSCAN h 0                  => *["0", *["f", "v"]]
        HINCRBYFLOAT h n 0.25      => "0.25"
        "#,
    );
}

#[test]
fn counters_refuse_what_they_cannot_hold() {
    in_both_encodings(
        r#"
        HINCRBY h f -9223372036854775808 => :-9223372036854775808
        HINCRBY h f -1                   => -ERR increment or decrement would overflow
        HGET h f                         => "-9223372036854775808"
        HINCRBYFLOAT h x 2.50            => "2.5"
        HINCRBY h x 1                    => -ERR hash value is not an integer
        HINCRBYFLOAT h x 0.5             => "3"
        HINCRBY h x 1                    => :4
        HSET h word w far inf
        HINCRBYFLOAT h word 1            => -ERR hash value is not a float
        HINCRBYFLOAT h far 1             => -ERR increment would produce NaN or Infinity
        HINCRBYFLOAT none f inf          => -ERR value is NaN or Infinity
        HINCRBYFLOAT none f x            => -ERR value is not a valid float
        HINCRBY none f x                 => -ERR value is not an integer or out of range
        EXISTS none                      => :0
        @restart
        HGET h x                         => "4"
        "#,
    );
}

#[test]
fn bad_requests_change_nothing() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        HSET h f v dangling   => -ERR wrong number of arguments for \'hset\' command
        HMSET h f v dangling  => -ERR wrong number of arguments for \'hmset\' command
        EXISTS h              => :0
        SET s text
        "#,
    );
    let requests = "HSET s f v, HSETNX s f v, HINCRBY s f 1, HINCRBYFLOAT s f 1, HDEL s f, HGET s f, HMGET s f, \
        HEXISTS s f, HSTRLEN s f, HLEN s, HGETALL s, HRANDFIELD s, HRANDFIELD s 0, HSCAN s 0, HGETDEL s x x x, \
        HEXPIRE s x x x x, HTTL s x x x, HPERSIST s x x x, HGETEX s x x x, HSETEX s FIELDS 1 f v";
    for request in requests.split(", ") {
        conversation.play(&format!("{request} => -WRONGTYPE ..."));
    }
    assert_eq!(conversation.logged(), ["select 0", "SET s text"]);
}

#[test]
fn many_fields_are_read_in_the_order_asked() {
    let names: String = (0..100).map(|n| format!(" f{}", n * 7)).collect();
    let values = with_fields(1000).run(&format!("HMGET h{names}"));
    assert_eq!(texts(&values), (0..100).map(|n| (n * 7).to_string()).collect::<Vec<_>>());
}

#[test]
fn random_fields_are_distinct_unless_the_count_is_negative() {
    for len in [20, 1000] {
        let mut conversation = with_fields(len);
        for count in [0, 1, 5, len - 1, len, len + 1] {
            let reply = texts(&conversation.run(&format!("HRANDFIELD h {count} WITHVALUES")));
            assert!(reply.chunks(2).all(|pair| pair[0] == format!("f{}", pair[1])));
            assert_eq!(reply.len(), 2 * count.min(len));
            assert_eq!(reply.iter().collect::<HashSet<_>>().len(), reply.len());
            assert_eq!(conversation.run(&format!("HRANDFIELD h {}", -(count as i64))).items().len(), count);
        }
        conversation.play(
            r#"
            HRANDFIELD h                                 => "f..."
            HRANDFIELD h 1 WITHSCORES                    => -ERR syntax error
            HRANDFIELD h -9223372036854775807            => -ERR value is out of range
            HRANDFIELD h -9223372036854775808            => -ERR value is out of range, value must between ...
            HRANDFIELD h 4611686018427387904 WITHVALUES  => -ERR value is out of range
            "#,
        );
    }
}

#[test]
fn hscan_filters_fields() {
    in_both_encodings(
        r#"
        HSET h 'q*' 1 qq 2 12 3
        HSCAN h 0 MATCH 'q\*'        => *["0", *["q*", "1"]]
        HSCAN h 0 NOVALUES MATCH 1?  => *["0", *["12"]]
        HSCAN h 0 COUNT 0            => -ERR syntax error
        HSCAN h 0 TYPE hash          => -ERR syntax error
        HSCAN h x                    => -ERR invalid cursor
        "#,
    );
}

#[test]
fn hscan_meets_every_lasting_field_of_a_growing_hash() {
    let (mut conversation, mut cursor, mut seen) = (with_fields(1000), "0".to_owned(), HashSet::new());
    for page in 0.. {
        let reply = conversation.run(&format!("HSCAN h {cursor} MATCH f* NOVALUES"));
        seen.extend(texts(&reply.items()[1]));
        cursor = reply.items()[0].text();
        if cursor == "0" {
            assert!(page > 1);
            break;
        }
        conversation.play(&format!("HSET h a{page} 1 b{page} 1 c{page} 1"));
    }
    assert_eq!(seen.len(), 1000);
}
