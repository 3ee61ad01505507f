//! SORT and SORT_RO.

use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn elements_sort_as_numbers_or_as_text() {
    transcript(
        r#"
        RPUSH l 10 -0 9 1e1 -inf 0 2.5
        SORT l                            => *["-inf", "-0", "0", "2.5", "9", "10", "1e1"]
        SORT_RO l DESC LIMIT 1 2          => *["10", "9"]
        SORT l ALPHA LIMIT -3 4           => *["-0", "-inf", "0", "10"]
        SORT l LIMIT 5 -1                 => *["10", "1e1"]
        SORT l LIMIT 9223372036854775807 9223372036854775807 => *[]
        SADD s same-start-b same-start-a same-start
        SORT s ALPHA                      => *["same-start", "same-start-a", "same-start-b"]
        SORT s LIMIT 0 0                  => -ERR One or more scores can\'t be converted into double
        SORT_RO l STORE x                 => -ERR syntax error
        SORT l LIMIT 1                    => -ERR syntax error
        SET text x
        SORT text                         => -WRONGTYPE...
        "#,
    );
}

#[test]
fn patterns_lead_to_other_keys() {
    transcript(
        r#"
        RPUSH l c a d b
        MSET w:a 2 w:b -1 w:c 2 t:a "" t:c x t:d x
        SORT l BY w:*                     => *["b", "d", "a", "c"]
        SORT l BY t:* ALPHA               => *["b", "a", "c", "d"]
        SORT l BY t:* ALPHA DESC          => *["c", "d", "a", "b"]
        SORT l BY nosort DESC LIMIT 1 2   => *["d", "a"]
        SORT l BY w:* LIMIT 0 2 GET # GET w:* GET l => *["b", "-1", $-1, "d", $-1, $-1]
        SORT l ALPHA LIMIT 0 1 GET w:*->f => *[$-1]
        "#,
    );
}

#[test]
fn a_stored_result_is_a_list_that_the_log_repeats() {
    transcript(
        r#"
        SADD s b c a
        SET w:a 5 PX 100
        SET w:b 1
        SET d old EX 100
        @advance 101ms
        SORT s BY w:* GET # GET w:* STORE d   => :6
        SORT s BY nosort STORE e              => :3
        SORT s BY none:* ALPHA DESC STORE s   => :3
        @restart
        LRANGE d 0 -1                         => *["a", "", "c", "", "b", "1"]
        TTL d                                 => :-1
        LRANGE e 0 -1                         => *["a", "b", "c"]
        LRANGE s 0 -1                         => *["c", "b", "a"]
        SORT none STORE d                     => :0
        EXISTS d                              => :0
        COMMAND GETKEYS SORT a BY store STORE x LIMIT store store STORE y => *["a", "y"]
        "#,
    );
}

#[test]
fn a_result_that_could_never_fit_is_refused() {
    let list = "a ".repeat(1000);
    transcript(&format!(
        "
        RPUSH l {list}
        SETRANGE big:a 100000 x
        CONFIG SET maxmemory 8mb
        SORT l BY big:* ALPHA GET big:* STORE d => -OOM...
        EXISTS d                                => :0
        "
    ));
}

#[test]
fn any_window_of_a_long_list_is_in_order() {
    let (mut rng, mut server) = (fastrand::Rng::with_seed(7), Conversation::new());
    let mut model: Vec<_> = (0..4000).map(|_| rng.i32(-300..300)).collect();
    server.run(&model.iter().fold("RPUSH l".to_owned(), |request, number| format!("{request} {number}")));
    server.run(
        &(-300..300).fold("MSET".to_owned(), |request, number| format!("{request} w{number} {}", -number)),
    );
    model.sort_unstable();
    for (offset, count) in [(0, 4000), (0, 10), (1234, 100), (3990, 50)] {
        for order in ["", "BY w* DESC"] {
            let reply = server.run(&format!("SORT l {order} LIMIT {offset} {count}"));
            let expected = model.iter().skip(offset).take(count).map(i32::to_string);
            assert!(reply.items().iter().map(Reply::text).eq(expected), "{order} LIMIT {offset} {count}");
        }
    }
}

#[test]
fn sorted_sets_are_sources_and_hash_fields_are_weights() {
    transcript(
        r#"
        ZADD z 1 c 2 a 3 b
        SORT z ALPHA                      => *["a", "b", "c"]
        SORT z BY nosort DESC LIMIT 1 5   => *["a", "c"]
        HSET h:a age 30 7 seven
        HSET h:b age 4
        HSET h:c age 100
        SORT z BY h:*->age GET h:*->7     => *[$-1, "seven", $-1]
        SORT z ALPHA LIMIT 0 1 GET h:* GET h:*-> => *[$-1, $-1]
        HPEXPIRE h:c 100 FIELDS 1 age
        @advance 101ms
        SORT z BY h:*->age STORE l        => :3
        @restart
        LRANGE l 0 -1                     => *["c", "b", "a"]
        "#,
    );
}
