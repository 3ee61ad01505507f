use crate::transcript::{Conversation, transcript};

#[test]
fn a_burst_is_allowed_and_then_the_rate() {
    transcript(
        r#"
        CL.THROTTLE k 15 30 60      => *[:0, :16, :15, :-1, :2]
        CL.THROTTLE k 15 30 60 15   => *[:0, :16, :0, :-1, :32]
        CL.THROTTLE k 15 30 60      => *[:1, :16, :0, :2, :32]
        @advance 1999ms
        @restart
        CL.THROTTLE k 15 30 60      => *[:1, :16, :0, :1, :31]
        @advance 1ms
        CL.THROTTLE k 15 30 60 0    => *[:0, :16, :1, :-1, :30]
        CL.THROTTLE k 15 30 60 17   => *[:1, :16, :1, :-1, :30]
        CL.THROTTLE k 1 30 60       => *[:1, :2, :0, :28, :30]
        CL.THROTTLE k 15 30 60      => *[:0, :16, :0, :-1, :32]
        @advance 32002ms
        EXISTS k                    => :0
    "#,
    );
}

#[test]
fn only_an_allowed_call_writes_and_it_is_a_set() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        CONFIG SET notify-keyspace-events EA
        s> PSUBSCRIBE __keyevent*
        CL.THROTTLE k 0 1 10 0  => *[:0, :1, :1, :-1, :0]
        CL.THROTTLE k -1 1 10   => *[:1, :0, :0, :-1, :0]
        CL.THROTTLE k 0 1 10    => *[:0, :1, :0, :-1, :10]
        CL.THROTTLE k 0 1 10    => *[:1, :1, :0, :10, :10]
        GET k                   => "2000000010000000000"
        s>                      => *[...:set", "k"] *[...:expire", "k"]
    "#,
    );
    assert_eq!(conversation.logged()[1..], ["SET k 2000000010000000000 PXAT 2000000010001"]);
}

#[test]
fn extreme_arguments_are_exact_or_refused() {
    let text = r#"
        CL.THROTTLE a $L 1 1              => *[:0, :$M, :$L, :-1, :1]
        CL.THROTTLE b $L $M $M 5          => *[:0, :$M, :9223372036854775802, :-1, :5]
        CL.THROTTLE c $L $M 60 $M         => *[:0, :$M, :0, :-1, :60]
        CL.THROTTLE c $L $M 60 $M         => *[:1, :$M, :0, :60, :60]
        CL.THROTTLE d 2999999999 3000000000 1 3000000000  => *[:0, :3000000000, :0, :-1, :1]
        @advance 1ms
        CL.THROTTLE d 2999999999 3000000000 1 0           => *[:0, :3000000000, :3000000, :-1, :1]
        CL.THROTTLE e 0 1 $M              => -ERR the rate is too low: ...
        CL.THROTTLE e $L 1 $M $M          => -ERR the rate is too low: ...
        CL.THROTTLE e $M 1 1              => -ERR max_burst must be from -1 to $L
        CL.THROTTLE e -2 1 1              => -ERR max_burst must be ...
        CL.THROTTLE e 1 0 1               => -ERR count and period must be positive
        CL.THROTTLE e 1 1 -1              => -ERR count and period must be positive
        CL.THROTTLE e 1 1 1 -1            => -ERR quantity must not be negative
        CL.THROTTLE e 1 1 1.5             => -ERR value is not an integer or out of range
        CL.THROTTLE e 1 1 1 1 1           => -ERR wrong number of arguments for \'cl.throttle\' command
        EXISTS e                          => :0
        MSET far $M past -$M text x
        CL.THROTTLE far 0 $M 1            => *[:1, :1, :0, :7223372037, :7223372037]
        CL.THROTTLE past 0 1 1            => *[:0, :1, :0, :-1, :1]
        CL.THROTTLE text 0 1 1            => -ERR value is not an integer or out of range
    "#;
    transcript(&text.replace("$M", &i64::MAX.to_string()).replace("$L", &(i64::MAX - 1).to_string()));
}

#[test]
fn a_rate_that_is_no_whole_number_of_nanoseconds_gives_the_whole_burst() {
    transcript(
        r#"
        CL.THROTTLE k 2 3 1  => *[:0, :3, :2, :-1, :1]
        CL.THROTTLE k 2 3 1  => *[:0, :3, :1, :-1, :1]
        CL.THROTTLE k 2 3 1  => *[:0, :3, :0, :-1, :1]
        CL.THROTTLE k 2 3 1  => *[:1, :3, :0, :1, :1]
    "#,
    );
}

/// The model is a bucket that is topped up as time passes. It counts in fractions of a token so fine
/// that each millisecond adds a whole number of them.
#[test]
fn the_replies_are_those_of_a_token_bucket() {
    for mut rng in (0..40).map(fastrand::Rng::with_seed) {
        let (limit, count, period) = (rng.u64(1..12), [1, 2, 5, 16, 40][rng.usize(..5)], rng.u64(1..30));
        let (mut conversation, token) = (Conversation::new(), period * 1000);
        let (full, mut level) = (limit * token, limit * token);
        for _ in 0..100 {
            let (ms, quantity) = (rng.u64(..3) * rng.u64(..token / count), rng.u64(..=limit + 1));
            conversation.advance(ms as i64);
            level = full.min(level + ms * count);
            let secs_to = |goal: u64, level: u64| (goal - level).div_ceil(count * 1000) as i64;
            let is_refused = level < quantity * token;
            let retry = if is_refused && quantity <= limit { secs_to(quantity * token, level) } else { -1 };
            level -= if is_refused { 0 } else { quantity * token };
            let (left, reset) = (level / token, secs_to(full, level));
            conversation.play(&format!(
                "CL.THROTTLE k {} {count} {period} {quantity} => *[:{}, :{limit}, :{left}, :{retry}, :{reset}]",
                limit - 1,
                u8::from(is_refused),
            ));
        }
    }
}
