use crate::transcript::Conversation;

/// Plays a transcript on packed sorted sets, and again on large ones.
#[track_caller]
pub fn in_both_encodings(text: &str) {
    for entries in [128, 0] {
        Conversation::new().play(&format!("CONFIG SET zset-max-listpack-entries {entries}\n{text}"));
    }
}

#[test]
fn zadd_obeys_its_conditions() {
    in_both_encodings(
        r#"
        ZADD z XX 1 a                => :0
        ZADD z XX INCR 1 a           => $-1
        EXISTS z                     => :0
        ZADD z 8 a 3 a 2 b           => :2
        ZADD z NX 9 a 4 c            => :1
        ZADD z XX CH 5 a 2 b 1 d     => :1
        ZADD z GT CH 4 a 3 b 0 e     => :2
        ZADD z lt ch 4 a 9 b         => :1
        ZADD z INCR 0 a              => "4"
        ZADD z GT INCR 0 a           => $-1
        ZADD z NX INCR 1 a           => $-1
        ZINCRBY z -0.5 f             => "-0.5"
        @restart
        ZRANGE z 0 -1 WITHSCORES     => *["f", "-0.5", "e", "0", "b", "3", "a", "4", "c", "4"]
        "#,
    );
}

#[test]
fn a_refused_zadd_changes_nothing() {
    in_both_encodings(
        r#"
        ZADD z inf a
        SET s x
        ZADD z 1 a nan b             => -ERR value is not a valid float
        ZADD s x a                   => -ERR value is not a valid float
        ZADD s 1 a                   => -WRONGTYPE ...
        ZADD z NX XX 1               => -ERR syntax error
        ZADD z CH CH                 => -ERR syntax error
        ZADD z NX XX 1 a             => -ERR XX and NX options at the same time are not compatible
        ZADD z GT LT 1 a             => -ERR GT, LT, and/or NX options at the same time are not compatible
        ZADD z INCR 1 a 2 b          => -ERR INCR option supports a single increment-element pair
        ZINCRBY z -inf a             => -ERR resulting score is not a number (NaN)
        ZADD z GT INCR -inf a        => -ERR resulting score is not a number (NaN)
        ZRANGE z 0 -1 WITHSCORES     => *["a", "inf"]
        "#,
    );
}

#[test]
fn members_are_found_and_removed_by_name() {
    in_both_encodings(
        r#"
        ZADD z 1 a 2 10 2 9
        ZCARD z                      => :3
        ZSCORE z 10                  => "2"
        ZMSCORE z a 010 9            => *["1", $-1, "2"]
        ZRANK z 9                    => :2
        ZREVRANK z a WITHSCORE       => *[:2, "1"]
        ZRANK z a WITHSCORES         => -ERR syntax error
        ZRANK z a WITHSCORE x        => -ERR wrong number of arguments for \'zrank\' command
        ZRANK none m                 => $-1
        ZRANK none m WITHSCORE       => *-1
        ZREM z a a x 9 10            => :3
        EXISTS z                     => :0
        "#,
    );
}

#[test]
fn scores_print_as_in_redis() {
    in_both_encodings(
        r#"
        ZADD z 0.987654321987 a 4.0 b 1e15 c 1e30 d 0.00000025 e 9007199254740993 f -inf g
        ZMSCORE z a b c d            => *["0.987654321987", "4", "1000000000000000", "1e+30"]
        ZMSCORE z e f g              => *["2.5e-7", "9007199254740992", "-inf"]
        ZINCRBY y 0.1 m              => "0.1"
        ZINCRBY y 0.2 m              => "0.30000000000000004"
        "#,
    );
}

#[test]
fn only_a_large_set_has_a_negative_zero() {
    Conversation::new().play(
        r#"
        ZINCRBY small -0 m           => "-0"
        ZSCORE small m               => "0"
        ZUNION 1 small WEIGHTS -1 WITHSCORES  => *["m", "-0"]
        CONFIG SET zset-max-listpack-entries 0
        ZADD large -0 m
        ZADD large CH 0 m            => :0
        ZSCORE large m               => "-0"
        "#,
    );
}

#[test]
fn ranges_go_by_position_score_or_name() {
    in_both_encodings(
        r#"
        ZADD z -inf a 1 b 2 c 2 d inf e
        ZRANGE z 1 -3                          => *["b", "c"]
        ZRANGE z 0 1 REV                       => *["e", "d"]
        ZREVRANGE z -1 99 WITHSCORES           => *["a", "-inf"]
        ZRANGE z (-inf (inf BYSCORE            => *["b", "c", "d"]
        ZRANGE z 2 (1 BYSCORE REV              => *["d", "c"]
        ZRANGEBYSCORE z 2 1                    => *[]
        ZREVRANGEBYSCORE z +inf inf            => *["e"]
        ZCOUNT z "" " 2"                       => :3
        ZCOUNT z -1e999 (2                     => :2
        ZADD n 0 a 0 b 0 10 0 9
        ZRANGEBYLEX n - (b                     => *["10", "9", "a"]
        ZREVRANGEBYLEX n + [9 LIMIT 1 5        => *["a", "9"]
        ZLEXCOUNT n (10 [b                     => :3
        ZLEXCOUNT n + -                        => :0
        ZCOUNT none 1 nan                      => -ERR min or max is not a float
        ZLEXCOUNT none a +                     => -ERR min or max not valid string range item
        ZREVRANGE z 0 1 REV                    => -ERR syntax error
        ZRANGE z 0 1 LIMIT 0 1                 => -ERR syntax error, LIMIT is only supported in ...
        ZRANGE n - + BYLEX WITHSCORES          => -ERR syntax error, WITHSCORES not supported in ...
        "#,
    );
}

#[test]
fn a_limit_stays_within_the_bounds() {
    let mut conversation = Conversation::new();
    let entries: String = (0..1000).map(|score| format!(" {score} {score}")).collect();
    conversation.run(&format!("ZADD z{entries}"));
    for (min, max) in [(0, 999), (400, 410), (995, 2000), (7, 7), (9, 3)] {
        for offset in [-1, 0, 1, 10, 11, 500, i64::MAX] {
            for count in [-1, 0, 1, 10, 11, 12, i64::MAX] {
                let mut within: Vec<_> = (min..=max.min(999)).map(|score| score.to_string()).collect();
                for ends in [format!("{min} {max}"), format!("{max} {min} REV")] {
                    let request = format!("ZRANGE z {ends} BYSCORE LIMIT {offset} {count}");
                    let reply = conversation.run(&request);
                    let expected = within.iter().skip(offset as usize).take(count as usize).cloned();
                    assert!(reply.items().iter().map(|item| item.text()).eq(expected), "{request}");
                    within.reverse();
                }
            }
        }
    }
}

#[test]
fn ranges_are_stored_and_removed() {
    in_both_encodings(
        r#"
        ZADD z 1 a 2 b 3 c 4 d 5 e
        SET d old EX 100
        ZRANGESTORE d z 4 2 BYSCORE REV LIMIT 0 2  => :2
        ZRANGE d 0 -1 WITHSCORES               => *["c", "3", "d", "4"]
        TTL d                                  => :-1
        ZRANGESTORE d z 0 -1 WITHSCORES        => -ERR syntax error
        ZRANGESTORE d none 0 -1                => :0
        ZRANGESTORE z z 1 -1                   => :4
        ZREMRANGEBYSCORE z (2 4                => :2
        ZREMRANGEBYRANK z 1 0                  => :0
        ZREMRANGEBYRANK z 0 -1                 => :2
        DBSIZE                                 => :0
        "#,
    );
}

#[test]
fn ranges_of_names_are_logged_as_ranks() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        ZADD z 0 a 0 b 0 c
        ZRANGESTORE d z + [b BYLEX REV         => :2
        ZRANGESTORE d z [x + BYLEX             => :0
        ZRANGESTORE d z [x + BYLEX             => :0
        ZREMRANGEBYLEX z - (c                  => :2
        ZREMRANGEBYLEX z - (c                  => :0
        @restart
        ZRANGE z 0 -1                          => *["c"]
        EXISTS d                               => :0
        "#,
    );
    assert_eq!(
        conversation.logged()[2..],
        ["ZRANGESTORE d z 1 2", "ZRANGESTORE d z 1 0", "ZREMRANGEBYRANK z 0 1"]
    );
}

#[test]
fn pops_take_from_either_end() {
    in_both_encodings(
        r#"
        ZADD z 1 a 2 b 3 c 4 d 5 e
        SET s x
        ZPOPMAX none                 => *[]
        ZPOPMIN z 0                  => *[]
        ZPOPMIN s 0                  => -WRONGTYPE ...
        ZPOPMIN z -1                 => -ERR value is out of range, must be positive
        ZMPOP 1 z MIN COUNT -1       => -ERR count should be greater than 0
        ZMPOP 1 z MIN COUNT 0        => -ERR count should be greater than 0
        ZMPOP 2 s z MIN              => -WRONGTYPE ...
        ZMPOP 2 none1 none2 MAX COUNT 3  => *-1
        ZPOPMIN z                    => *["a", "1"]
        ZPOPMAX z 2                  => *["e", "5", "d", "4"]
        @restart
        ZMPOP 3 none z s MAX COUNT 9 => *["z", *[*["c", "3"], *["b", "2"]]]
        EXISTS z                     => :0
        "#,
    );
}

#[test]
fn resp3_has_doubles_and_pairs() {
    in_both_encodings(
        r#"
        HELLO 3
        ZADD z 1 a 2 b 3 c
        ZUNION 1 z WITHSCORES        => *[*["a", ,1], *["b", ,2], *["c", ,3]]
        ZINTER 1 z WITHSCORES        => *[*["a", ,1], *["b", ,2], *["c", ,3]]
        ZPOPMIN z                    => *["a", ,1]
        ZPOPMIN z 1                  => *[*["b", ,2]]
        ZRANGE z 0 0 WITHSCORES      => *[*["c", ,3]]
        ZRANDMEMBER z 1 WITHSCORES   => *[*["c", ,3]]
        ZMSCORE z c x                => *[,3, _]
        ZSCAN z 0                    => *["0", *["c", "3"]]
        "#,
    );
}

#[test]
fn random_picks_repeat_only_for_a_negative_count() {
    in_both_encodings(
        r#"
        ZRANDMEMBER z                => $-1
        ZRANDMEMBER z -5             => *[]
        ZADD z 1 a
        ZRANDMEMBER z                => "a"
        ZRANDMEMBER z 5              => *["a"]
        ZRANDMEMBER z -2 WITHSCORES  => *["a", "1", "a", "1"]
        ZRANDMEMBER z 1 WITHVALUES   => -ERR syntax error
        ZRANDMEMBER z -9223372036854775807  => -ERR value is out of range
        "#,
    );
}

#[test]
fn a_scan_of_a_large_set_prints_17_digits() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        ZSCAN z 0 BAD                => *["0", *[]]
        ZADD z 0.1 a 2 b
        ZSCAN z 0 MATCH a            => *["0", *["a", "0.1"]]
        ZSCAN z 0 NOVALUES           => -ERR NOVALUES option can only be used in HSCAN
        CONFIG SET zset-max-listpack-entries 0
        "#,
    );
    for (score, text) in [
        ("0.1", "0.10000000000000001"),
        ("-120.5", "-120.5"),
        ("-0.0001", "-0.0001"),
        ("1.5e-7", "1.4999999999999999e-07"),
        ("1e16", "10000000000000000"),
        ("1e18", "1e+18"),
        ("-inf", "-inf"),
    ] {
        conversation.play(&format!("ZADD large {score} m\nZSCAN large 0 => *[\"0\", *[\"m\", \"{text}\"]]"));
    }
}
