//! Random commands go to Slabline and to Redis, and the replies must be the same bytes.
//!
//! A seed is one round: empty servers, a protocol, a few hundred steps drawn mostly from one family in
//! `tests/interop/families`, then an audit of the whole keyspace. [`family`] describes those files.
//! A second test plays such rounds with a subscriber on each server, and compares the keyspace notifications.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SLABLINE_DIFF_SEED` | The first round's seed; later rounds count up from it | 1 |
//! | `SLABLINE_DIFF_COMMANDS` | Start no new round after so many commands | 300000 |
//! | `SLABLINE_DIFF_FAMILIES` | Families to draw from, such as `strings,keys` | all |
//! | `SLABLINE_DIFF_KEEP_GOING` | If set, report each rule that differs once, and go on without it | unset |

mod check;
mod events;
pub mod family;
mod pattern;
pub mod servers;

use std::collections::BTreeSet;
use std::env;
use std::time::{Duration, Instant};

use fastrand::Rng;

use family::{Grammar, Step};
use servers::{Difference, Servers};

const STEPS_PER_ROUND: usize = 400;
const SHRINKING_BUDGET: Duration = Duration::from_secs(20);

pub fn number_from_env(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

#[test]
fn random_commands_get_the_replies_of_redis() {
    play_rounds(|_| None);
}

#[test]
fn random_commands_get_the_notifications_of_redis() {
    play_rounds(|seed| {
        // Half of the rounds have only some classes, which shows an event that is in the wrong one.
        let mut rng = Rng::with_seed(seed);
        let has_all = rng.bool();
        let classes = "g$lshztnm".chars().filter(|_| has_all || rng.bool());
        Some(classes.chain(['K', 'E'].into_iter().skip(seed as usize % 2)).collect())
    });
}

/// `classes_of` says which notifications to compare in the round with a seed, if any.
fn play_rounds(classes_of: impl Fn(u64) -> Option<String>) {
    let first_seed = number_from_env("SLABLINE_DIFF_SEED", 1);
    let wanted_commands = number_from_env("SLABLINE_DIFF_COMMANDS", 300_000) as usize;
    let keep_going = env::var_os("SLABLINE_DIFF_KEEP_GOING").is_some();
    let grammar = Grammar::load(env::var("SLABLINE_DIFF_FAMILIES").ok().as_deref());

    let mut servers = Servers::start();
    let mut differing_rules = BTreeSet::new();
    let (mut seed, mut commands) = (first_seed, 0);
    while commands < wanted_commands {
        let mut rng = Rng::with_seed(seed);
        let setup = grammar.setup(&mut rng);
        let mut steps = grammar.steps(STEPS_PER_ROUND, &mut rng);
        steps.retain(|step| !differing_rules.contains(&step.origin));
        servers.event_classes = classes_of(seed);
        commands += steps.iter().map(|step| step.requests.len()).sum::<usize>();

        let Some(difference) = servers.play(&grammar, &setup, &steps) else {
            seed += 1;
            continue;
        };
        let (steps, difference) = shrink(steps, difference, |steps| servers.play(&grammar, &setup, steps));
        let culprit = steps.last().map_or("the setup", |step| step.origin);
        eprintln!("\n{culprit} differs with SLABLINE_DIFF_SEED={seed}:");
        for request in setup.iter().chain(&steps).flat_map(|step| &step.requests) {
            eprintln!("    {request}");
        }
        eprintln!("{difference}");
        // The same seed is played again without the rule, which may have hidden other differences.
        if !differing_rules.insert(culprit) || !keep_going {
            break;
        }
    }
    println!("compared {commands} commands, seeds {first_seed}..{seed}");
    assert!(differing_rules.is_empty(), "replies differ from Redis's: {differing_rules:?}");
}

/// Drops ever shorter runs of steps for as long as the rest still differs.
fn shrink<'g>(
    mut steps: Vec<Step<'g>>,
    mut difference: Difference,
    mut play: impl FnMut(&[Step<'g>]) -> Option<Difference>,
) -> (Vec<Step<'g>>, Difference) {
    let deadline = Instant::now() + SHRINKING_BUDGET;
    let mut run = steps.len();
    while run > 0 {
        let len_before = steps.len();
        let mut end = steps.len();
        while end > 0 && Instant::now() < deadline {
            let start = end.saturating_sub(run);
            let rest = [&steps[..start], &steps[end..]].concat();
            if let Some(still) = play(&rest) {
                (steps, difference) = (rest, still);
            }
            end = start;
        }
        // Dropping one step can make another needless.
        if run > 1 || steps.len() == len_before {
            run /= 2;
        }
    }
    (steps, difference)
}
