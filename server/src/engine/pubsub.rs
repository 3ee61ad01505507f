//! Who is subscribed to what, and the delivery of messages.

use std::hash::Hash;
use std::sync::Arc;

use ahash::AHashMap;
use slabline_protocol::{Push, Reply, Version};
use slabline_storage::Store;

use super::sharded::Sharded;
use super::{ClientKey, Clients, Context, Mode, Server, Session};
use crate::glob;

/// About what the tables take for one subscription, besides its name.
const SUBSCRIPTION_BYTES: usize = 128;

/// What can be subscribed to. Each kind has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    fn subscribed_word(self) -> &'static str {
        ["subscribe", "psubscribe", "ssubscribe"][self as usize]
    }

    fn unsubscribed_word(self) -> &'static str {
        ["unsubscribe", "punsubscribe", "sunsubscribe"][self as usize]
    }
}

/// The totals of one client's subscriptions.
#[derive(Clone, Copy, Default)]
pub struct Subscriptions {
    counts: [usize; 3],
    pub memory_bytes: usize,
}

impl Subscriptions {
    pub fn count(&self, topic: Topic) -> usize {
        self.counts[topic as usize]
    }

    /// Confirmations count channels and patterns together, and shard channels apart.
    fn confirmed_count(&self, topic: Topic) -> usize {
        match topic {
            Topic::Shard => self.count(Topic::Shard),
            _ => self.count(Topic::Channel) + self.count(Topic::Pattern),
        }
    }
}

type Name = Arc<[u8]>;

/// The subscriptions of one kind. A name's subscribers lie side by side, for delivery, and each knows
/// its place among them, so that it leaves in constant time.
#[derive(Default)]
pub struct Registry {
    subscribers: Sharded<Name, Vec<ClientKey>>,
    places: AHashMap<ClientKey, AHashMap<Name, usize>>,
}

impl Registry {
    /// The names that have a subscriber.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.subscribers.iter().map(|(name, _)| &**name)
    }

    pub fn name_count(&self) -> usize {
        self.subscribers.len()
    }

    #[inline]
    pub fn subscribers(&self, name: &[u8]) -> &[ClientKey] {
        self.subscribers.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, client: ClientKey, name: &[u8]) -> bool {
        self.places.get(&client).is_some_and(|places| places.contains_key(name))
    }

    pub fn names_of(&self, client: ClientKey) -> Vec<Name> {
        self.places.get(&client).map_or(Vec::new(), |places| places.keys().cloned().collect())
    }

    /// False if the client was there already.
    fn add(&mut self, client: ClientKey, name: &[u8]) -> bool {
        let places = self.places.entry(client).or_default();
        if places.contains_key(name) {
            return false;
        }
        let name =
            self.subscribers.get_key_value(name).map_or_else(|| name.into(), |(name, _)| Name::clone(name));
        let subscribers = self.subscribers.get_or_insert_with(name.clone(), Vec::new);
        places.insert(name, subscribers.len());
        subscribers.push(client);
        true
    }

    /// False if the client was not there.
    fn remove(&mut self, client: ClientKey, name: &[u8]) -> bool {
        let Some(places) = self.places.get_mut(&client) else { return false };
        let Some(place) = take(places, name) else { return false };
        if places.is_empty() {
            take(&mut self.places, &client);
        }
        let subscribers = self.subscribers.get_mut(name).expect("a place is among subscribers");
        subscribers.swap_remove(place);
        if let Some(moved) = subscribers.get(place) {
            let places = self.places.get_mut(moved);
            *places.and_then(|places| places.get_mut(name)).expect("a subscriber has a place") = place;
        }
        if subscribers.is_empty() {
            self.subscribers.remove(name);
        } else if is_sparse(subscribers.len(), subscribers.capacity()) {
            subscribers.shrink_to_fit();
        }
        true
    }
}

fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > 8 * len.max(4)
}

/// Removes an entry. A sparse map shrinks, since walking it takes as long as it is large.
fn take<K, Q, V>(map: &mut AHashMap<K, V>, key: &Q) -> Option<V>
where
    K: Hash + Eq + std::borrow::Borrow<Q>,
    Q: Hash + Eq + ?Sized,
{
    let value = map.remove(key);
    if is_sparse(map.len(), map.capacity()) {
        map.shrink_to_fit();
    }
    value
}

#[derive(Default)]
pub struct PubSub {
    registries: [Registry; 3],
    client_count: usize,
    /// The subscriptions that a keyspace notification might reach.
    keyspace_subscriptions: usize,
    /// Kept for its memory.
    push: Push,
}

impl PubSub {
    #[inline]
    pub fn registry(&self, topic: Topic) -> &Registry {
        &self.registries[topic as usize]
    }

    /// How many clients have any subscription.
    pub fn client_count(&self) -> usize {
        self.client_count
    }

    pub fn has_keyspace_subscribers(&self) -> bool {
        self.keyspace_subscriptions > 0
    }

    /// Sends a message to a channel and to the patterns that match it, and says how many times it went.
    #[inline]
    pub fn publish(&mut self, clients: &mut Clients, channel: &[u8], message: &[u8]) -> usize {
        let Self { registries: [channels, patterns, _], push, .. } = self;
        let mut count =
            deliver(clients, channels.subscribers(channel), push, &[b"message", channel], message);
        for (pattern, subscribers) in patterns.subscribers.iter() {
            if glob::matches(pattern, channel) {
                count += deliver(clients, subscribers, push, &[b"pmessage", pattern, channel], message);
            }
        }
        push.forget_payload();
        count
    }

    pub fn publish_to_shard(&mut self, clients: &mut Clients, channel: &[u8], message: &[u8]) -> usize {
        let subscribers = self.registries[Topic::Shard as usize].subscribers(channel);
        let count = deliver(clients, subscribers, &mut self.push, &[b"smessage", channel], message);
        self.push.forget_payload();
        count
    }

    fn subscribe(&mut self, session: &mut Session, topic: Topic, name: &[u8]) {
        if self.registries[topic as usize].add(session.key, name) {
            session.subscriptions.counts[topic as usize] += 1;
            session.subscriptions.memory_bytes += SUBSCRIPTION_BYTES + name.len();
            self.keyspace_subscriptions += usize::from(may_hear_keyspace(topic, name));
            self.client_count += usize::from(!session.mode.contains(Mode::SUBSCRIBED));
            session.mode |= Mode::SUBSCRIBED;
        }
    }

    fn unsubscribe(&mut self, session: &mut Session, topic: Topic, name: &[u8]) {
        if self.registries[topic as usize].remove(session.key, name) {
            session.subscriptions.counts[topic as usize] -= 1;
            session.subscriptions.memory_bytes -= SUBSCRIPTION_BYTES + name.len();
            self.keyspace_subscriptions -= usize::from(may_hear_keyspace(topic, name));
            if session.subscriptions.counts == [0; 3] {
                self.client_count -= 1;
                session.mode -= Mode::SUBSCRIBED;
            }
        }
    }
}

/// Whether a subscription could take in a channel that begins as those of keyspace notifications do.
fn may_hear_keyspace(topic: Topic, name: &[u8]) -> bool {
    const PREFIX: &[u8] = b"__key";
    let shared_len = name.iter().zip(PREFIX).take_while(|(left, right)| left == right).count();
    let goes_wild =
        topic == Topic::Pattern && matches!(name.get(shared_len), Some(b'*' | b'?' | b'[' | b'\\'));
    topic != Topic::Shard && (shared_len == PREFIX.len() || goes_wild)
}

#[inline]
fn deliver(
    clients: &mut Clients,
    to: &[ClientKey],
    push: &mut Push,
    head: &[&[u8]],
    payload: &[u8],
) -> usize {
    if !to.is_empty() {
        push.encode(head, payload);
        to.iter().for_each(|&key| clients.push(key, Version::Resp3, |reply| reply.encoded_push(push)));
    }
    to.len()
}

impl Server {
    /// Ends all of a client's subscriptions, without confirming.
    pub fn unsubscribe_all(&mut self, session: &mut Session, store: &mut Store) {
        if session.mode.contains(Mode::SUBSCRIBED) {
            for topic in Topic::ALL {
                let names = self.pubsub.registry(topic).names_of(session.key);
                names.iter().for_each(|name| self.pubsub.unsubscribe(session, topic, name));
            }
            self.update_listeners(store);
        }
    }

    /// A client that only listens has no turn in which to learn of a new limit.
    pub(super) fn renew_output_limits(&mut self) {
        let limits = self.clients.iter().map(|it| (it.session.key, self.output_limit_bytes(&it.session)));
        for (key, limit_bytes) in limits.collect::<Vec<_>>() {
            if let Some(client) = self.clients.get_mut(key) {
                client.reply.set_limit(limit_bytes);
            }
        }
    }
}

impl Context<'_> {
    pub fn subscribe(&mut self, topic: Topic, names: &[&[u8]]) {
        for name in names {
            self.server.pubsub.subscribe(self.session, topic, name);
            self.confirm(topic, topic.subscribed_word(), Some(name));
        }
        self.note_subscriptions();
    }

    /// Leaves the topics that are named, or with no name, all of that kind.
    pub fn unsubscribe(&mut self, topic: Topic, names: &[&[u8]]) {
        let registry = self.server.pubsub.registry(topic);
        let all = if names.is_empty() { registry.names_of(self.session.key) } else { Vec::new() };
        if names.is_empty() && all.is_empty() {
            self.confirm(topic, topic.unsubscribed_word(), None);
        }
        for name in names.iter().copied().chain(all.iter().map(|name| &**name)) {
            self.server.pubsub.unsubscribe(self.session, topic, name);
            self.confirm(topic, topic.unsubscribed_word(), Some(name));
        }
        self.note_subscriptions();
    }

    fn confirm(&mut self, topic: Topic, word: &str, name: Option<&[u8]>) {
        let count = self.session.subscriptions.confirmed_count(topic);
        let write = |reply: &mut Reply| {
            reply.push(3);
            reply.bulk(word);
            reply.bulk_or_null(name);
            reply.count(count);
        };
        if self.session.mode.contains(Mode::NO_REPLIES) {
            // Inside a transaction, it would be thrown away with the reply to `EXEC`.
            self.server.clients.push(self.session.key, self.reply.version, write);
        } else {
            write(self.reply);
        }
    }

    fn note_subscriptions(&mut self) {
        self.reply.set_limit(self.server.output_limit_bytes(self.session));
        self.server.update_listeners(self.store);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_registry_matches_a_set_of_pairs() {
        let (mut random, mut registry) = (fastrand::Rng::with_seed(1), Registry::default());
        let mut model = BTreeSet::new();
        for step in 0..20_000 {
            let (name, client) = ([random.u8(..4)], random.usize(..100));
            let is_filling = step / 4000 % 2 == 0;
            if is_filling && random.bool() {
                assert_eq!(registry.add(client, &name), model.insert((name, client)));
            } else {
                assert_eq!(registry.remove(client, &name), model.remove(&(name, client)));
            }
            let mut subscribers = registry.subscribers(&name).to_vec();
            subscribers.sort_unstable();
            assert!(model.range((name, 0)..(name, 100)).map(|(_, client)| client).eq(&subscribers));
            assert_eq!(registry.places.is_empty(), model.is_empty());
            assert_eq!(registry.subscribers.is_empty(), model.is_empty());
        }
    }

    #[test]
    fn only_some_subscriptions_can_hear_the_keyspace() {
        let hears = |topic, name: &str| may_hear_keyspace(topic, name.as_bytes());
        assert!(
            ["*", "_?key*", "[_]*", "\\__key*", "__keyevent@0__:*"]
                .iter()
                .all(|it| hears(Topic::Pattern, it))
        );
        assert!(!["news.*", "__kex*", "__ke", ""].iter().any(|it| hears(Topic::Pattern, it)));
        assert!(hears(Topic::Channel, "__keyspace@0__:k") && !hears(Topic::Channel, "*"));
        assert!(!hears(Topic::Shard, "__keyspace@0__:k"));
    }
}
