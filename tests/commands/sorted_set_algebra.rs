use std::collections::BTreeMap;

use crate::sorted_sets::in_both_encodings;
use crate::transcript::Conversation;

#[test]
fn scores_are_weighted_and_combined() {
    in_both_encodings(
        r#"
        ZADD x 1 a 2 b 3 c
        ZADD y 10 b 1 c 5 d
        ZUNION 3 x y none WITHSCORES                     => *["a", "1", "c", "4", "d", "5", "b", "12"]
        ZUNION 2 x y WEIGHTS -1 2 AGGREGATE MIN          => *["c", "b", "a", "d"]
        ZINTER 2 x y AGGREGATE MAX WITHSCORES            => *["c", "3", "b", "10"]
        ZINTER 2 x y AGGREGATE COUNT WEIGHTS 2 5 WITHSCORES  => *["b", "7", "c", "7"]
        ZINTER 2 x none                                  => *[]
        ZDIFF 2 x y WITHSCORES                           => *["a", "1"]
        ZDIFF 2 x x                                      => *[]
        ZINTERCARD 2 x y LIMIT 0                         => :2
        ZINTERCARD 2 x y LIMIT 1                         => :1
        ZADD i inf a
        ZUNION 1 i WEIGHTS 0 WITHSCORES                  => *["a", "0"]
        ZINTER 2 i i WEIGHTS 1 -1 WITHSCORES             => *["a", "0"]
        "#,
    );
}

#[test]
fn a_stored_result_replaces_any_value_and_deadline() {
    in_both_encodings(
        r#"
        SADD src m 9 10
        ZADD d 9 old
        EXPIREAT d 7000000000
        ZINTERSTORE d 1 src          => :3
        EXPIRETIME d                 => :-1
        ZUNIONSTORE d 2 d src        => :3
        SET e x
        ZDIFFSTORE e 1 none          => :0
        @restart
        ZRANGE d 0 -1 WITHSCORES     => *["10", "2", "9", "2", "m", "2"]
        EXISTS e                     => :0
        "#,
    );
}

#[test]
fn bad_operands_are_refused() {
    in_both_encodings(
        r#"
        SET s x
        ZUNIONSTORE s 0 z            => -ERR at least 1 input key is needed for \'zunionstore\' command
        ZINTER 9223372036854775807 z => -ERR syntax error
        ZINTERSTORE s 2 z s BAD      => -WRONGTYPE ...
        ZUNION 2 y z WEIGHTS 1       => -ERR syntax error
        ZUNION 1 z WEIGHTS nan       => -ERR weight value is not a float
        ZDIFF 1 z WEIGHTS 1          => -ERR syntax error
        ZDIFFSTORE s 1 z WITHSCORES  => -ERR syntax error
        ZINTERCARD 1 z LIMIT -1      => -ERR LIMIT can\'t be negative
        GET s                        => "x"
        "#,
    );
}

#[test]
fn results_match_a_model_at_every_mix_of_sizes() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let mut conversation = Conversation::new();
        let operands = ["x", "y", "z"].map(|key| {
            let len = [5, 60, 400][rng.usize(..3)];
            let prefix = |number: u32| ["", "m", "a-prefix-that-many-share-"][number as usize % 3];
            let name = |number| format!("{}{number}", prefix(number));
            let entries: BTreeMap<_, _> = (0..len).map(|_| (name(rng.u32(..300)), rng.i64(-1..2))).collect();
            let pairs: String = entries.iter().map(|(member, score)| format!(" {score} {member}")).collect();
            conversation.run(&format!("ZADD {key}{pairs}"));
            entries
        });
        let mut tally = BTreeMap::<&String, (i64, usize)>::new();
        for (member, score) in operands.iter().flatten() {
            let (sum, owners) = tally.entry(member).or_default();
            (*sum, *owners) = (*sum + score, *owners + 1);
        }
        for command in ["ZUNION", "ZINTER", "ZDIFF"] {
            let belongs = |member: &String, owners| match command {
                "ZINTER" => owners == 3,
                "ZDIFF" => owners == 1 && operands[0].contains_key(member),
                _ => true,
            };
            let kept = tally.iter().filter(|(member, (_, owners))| belongs(member, *owners));
            let mut entries: Vec<_> = kept.map(|(member, (sum, _))| (*sum, member.to_string())).collect();
            entries.sort();
            let expected: Vec<_> =
                entries.into_iter().flat_map(|(sum, member)| [member, sum.to_string()]).collect();
            conversation.run(&format!("{command}STORE result 3 x y z"));
            for request in [&format!("{command} 3 x y z WITHSCORES"), "ZRANGE result 0 -1 WITHSCORES"] {
                let texts: Vec<_> =
                    conversation.run(request).items().iter().map(|item| item.text()).collect();
                assert_eq!(texts, expected, "{command}: {request}");
            }
        }
    }
}
