use crate::transcript::{Conversation, transcript};

/// Plays lines of `STEP -> event:key ...`, with a subscriber to all events of database 0.
#[track_caller]
fn events(classes: &str, text: &str) {
    let mut conversation = Conversation::new();
    conversation
        .play(&format!("CONFIG SET notify-keyspace-events E{classes}\ns> PSUBSCRIBE __keyevent@0__:*"));
    for (step, events) in text.lines().filter_map(|line| line.split_once("->")) {
        let message = |event: &str| {
            let (event, key) = event.split_once(':').unwrap();
            format!(r#"*["pmessage", "__keyevent@0__:*", "__keyevent@0__:{event}", "{key}"]"#)
        };
        let messages: Vec<_> = events.split_whitespace().map(message).collect();
        conversation.play(&format!("{step}\ns> => {}", messages.join(" ")));
    }
}

#[test]
fn each_event_goes_to_the_chosen_channels() {
    transcript(
        r#"
        b> SUBSCRIBE __keyspace@2__:k __keyevent@2__:set
        SELECT 2
        SET k v
        b> =>
        CONFIG SET notify-keyspace-events KEA
        SET k v
        b> => *["message", "__keyspace@2__:k", "set"] *["message", "__keyevent@2__:set", "k"]
        CONFIG SET notify-keyspace-events Kg
        SET k v EX 10
        b> => *["message", "__keyspace@2__:k", "expire"]
        CONFIG SET notify-keyspace-events A
        DEL k
        b> =>
        "#,
    );
}

#[test]
fn strings_and_keys_have_the_events_of_redis() {
    events(
        "Anm",
        "SET k v EX 100     -> new:k set:k expire:k
         SET k w KEEPTTL    -> set:k
         SET k v NX         ->
         GETEX k PERSIST    -> persist:k
         MSET a 1 a 2 k 3   -> new:a set:a set:a set:k
         DECR a             -> incrby:a
         RENAME a k         -> new:k rename_from:a rename_to:k
         COPY k c           -> new:c copy_to:c
         MOVE c 1           -> move_from:c
         EXISTS c k c       -> keymiss:c keymiss:c
         EXPIRE k -1        -> del:k
         FLUSHALL           ->",
    );
}

#[test]
fn a_collection_that_is_emptied_has_its_event_and_then_del() {
    events(
        "A",
        "RPUSH l a b                     -> rpush:l
         LTRIM l 0 -1                    -> ltrim:l
         LMOVE l l LEFT RIGHT            -> rpush:l lpop:l
         LMPOP 2 no l RIGHT              -> rpop:l
         RPOPLPUSH l m                   -> lpush:m rpop:l del:l
         SADD s a                        -> sadd:s
         SMOVE s t a                     -> srem:s del:s sadd:t
         SUNIONSTORE d t                 -> sunionstore:d
         SINTERSTORE d s                 -> del:d
         ZADD z INCR 1 a                 -> zincr:z
         ZMPOP 1 z MIN                   -> zpopmin:z del:z
         HSETEX h EX 9 FIELDS 1 f v      -> hset:h hexpire:h
         HGETEX h PERSIST FIELDS 1 f     -> hpersist:h
         HEXPIRE h 0 FIELDS 1 f          -> hdel:h del:h",
    );
}

#[test]
fn expiry_is_announced() {
    events(
        "ghx",
        "SET k v PX 500                       -> expire:k
         HSETEX h PX 1500 FIELDS 2 a 1 b 2    -> hset:h hexpire:h
         HSETEX h PX 2500 FIELDS 1 c 3        -> hset:h hexpire:h
         @advance 1000ms                      -> expired:k
         @advance 1000ms                      -> hexpired:h
         @advance 1000ms                      -> hexpired:h del:h",
    );
}

#[test]
fn eviction_is_announced() {
    events(
        "e",
        "SET k v ->
         CONFIG SET maxmemory-policy allkeys-random maxmemory 1 ->
         @advance 1000ms -> evicted:k",
    );
}

#[test]
fn a_miss_does_not_trip_watch() {
    events("Am", "WATCH k -> \n b> GET k -> keymiss:k \n MULTI -> \n SET k v -> \n EXEC => *[+OK] -> set:k");
}

#[test]
fn a_writer_hears_of_its_own_change_after_the_reply() {
    transcript(
        r#"
        CONFIG SET notify-keyspace-events K$
        HELLO 3
        SUBSCRIBE __keyspace@0__:k
        SET k v  => +OK >["message", "__keyspace@0__:k", "set"]
        "#,
    );
}

#[test]
fn a_blocked_pop_is_announced_after_the_push_that_served_it() {
    events(
        "A",
        "b> BLMOVE l m LEFT LEFT 0  ->
         c> BRPOP m 0               ->
         RPUSH l a                  -> rpush:l lpush:m lpop:l del:l rpop:m del:m",
    );
}

#[test]
fn sketches_and_places_have_the_events_of_redis() {
    events(
        "Anm",
        "PFADD p a b                                  -> new:p pfadd:p
         PFADD p a                                    ->
         PFCOUNT p                                    ->
         PFMERGE q p                                  -> keymiss:q new:q pfadd:q
         PFDEBUG TODENSE q                            ->
         GEOADD g 1 1 a                               -> new:g zadd:g
         GEORADIUS g 1 1 1 km STORE d                 -> new:d georadiusstore:d
         GEOSEARCHSTORE d g FROMMEMBER a BYBOX 1 1 m  -> geosearchstore:d
         GEORADIUS g 9 9 1 km STOREDIST d             -> del:d",
    );
}
