//! Finds the score of a large sorted set's member by its name, without storing a long name a second time.
//!
//! A short member stands whole in one table. A long one has only a *fingerprint* in another, with its score. That
//! is no proof: a lookup goes on to the tree, and believes the score only if the member is there with it. A long
//! member whose fingerprint is taken stands whole too.
//!
//! A scan needs the way back, from a fingerprint to its member. The score leads to it, unless many members share
//! that score. So one member in 64, picked by its hash, is an *anchor* and stands whole, and a fingerprint
//! has a *label*: the hash of the nearest anchor before it with the same score, if there is one. The member is
//! then among the few that follow that anchor, or the start of that score. A long member is made an anchor
//! only if it shares its score when it is given it.
//!
//! Both tables may still hold members that the tree has lost with a long range.

use super::order::{ByScore, StoredScore, after_entry, before_score, entries, score_of};
use crate::collections::run::Run;
use crate::collections::table::Table;
use crate::collections::tree::{Direction, Elements, Tree};
use crate::element::Element;
use crate::key::{KeyHash, wide_hash};

type Order = Tree<ByScore>;

/// A copy of so short a member costs little more than a fingerprint, and spares a lookup the tree.
const MAX_SHORT_BYTES: usize = 16;

/// This module's tests need fingerprints that collide.
const FINGERPRINT_BITS: u32 = if cfg!(test) { 11 } else { 40 };

const NO_LABEL: Element<'static> = Element::Bytes(b"");

/// In a cursor, says that the scan has come to the fingerprints.
const IN_FINGERPRINTS: u64 = 1 << 32;

#[inline(always)]
pub fn is_long(member: Element<'_>) -> bool {
    matches!(member, Element::Bytes(bytes) if bytes.len() > MAX_SHORT_BYTES)
}

#[inline(always)]
fn may_be_anchor(hash: KeyHash) -> bool {
    hash.0 >> 26 == 0
}

/// The fingerprint of a long member, and whether the member may be an anchor.
#[inline(always)]
fn fingerprint(member: Element<'_>) -> Option<(Element<'static>, bool)> {
    let (Element::Bytes(bytes), true) = (member, is_long(member)) else { return None };
    let hash = wide_hash(bytes);
    Some((Element::Int(hash as i64 >> (64 - FINGERPRINT_BITS)), may_be_anchor(KeyHash(hash as u32))))
}

fn from_rank(order: &Order, rank: usize) -> impl Iterator<Item = (Element<'_>, f64)> {
    entries(Elements::of_tree(order, rank..order.len(), Direction::Forward), Direction::Forward)
}

#[derive(Clone, Default)]
pub struct Names {
    /// Members and scores.
    whole: Table<2>,
    /// Fingerprints, scores and labels.
    fingerprints: Option<Box<Table<3>>>,
    has_had_collision: bool,
}

impl From<Table<2>> for Names {
    /// No member may be long.
    fn from(whole: Table<2>) -> Self {
        Self { whole, fingerprints: None, has_had_collision: false }
    }
}

impl Names {
    pub fn of(order: &Order) -> Self {
        let elements = || Elements::of_tree(order, 0..order.len(), Direction::Forward);
        let long_len = elements().step_by(2).filter(|&member| is_long(member)).count();
        let mut names = Self::from(Table::with_capacity(order.len() - long_len));
        if long_len == 0 {
            names.whole.extend(elements());
            return names;
        }
        names.fingerprints = Some(Box::new(Table::with_capacity(long_len)));
        let (mut label, mut last_score) = (NO_LABEL, None);
        for (member, score) in from_rank(order, 0) {
            let follows_tie = last_score.replace(score) == Some(score);
            label = if follows_tie { label } else { NO_LABEL };
            let wanted = fingerprint(member).filter(|&(_, may_be_anchor)| !(may_be_anchor && follows_tie));
            match wanted {
                Some((fingerprint, _)) if names.fingerprinted(fingerprint).is_none() => {
                    names.put_fingerprint(fingerprint, score, label);
                }
                taken => {
                    names.has_had_collision |= taken.is_some();
                    names.whole.insert([member, StoredScore::new(score).element()]);
                    if may_be_anchor(member.hash()) {
                        label = Element::Int(member.hash().0.into());
                    }
                }
            }
        }
        names
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        let fingerprints = self.fingerprints.as_ref();
        self.whole.memory_bytes()
            + fingerprints.map_or(0, |table| size_of::<Table<3>>() + table.memory_bytes())
    }

    /// See [`Table::prefetch`].
    #[inline]
    pub fn prefetch(&self, member: Element<'_>, second_step: bool) {
        match self.fingerprints.as_ref().and_then(|table| Some((table, fingerprint(member)?.0))) {
            Some((table, fingerprint)) => table.prefetch(fingerprint.hash(), second_step),
            None => self.whole.prefetch(member.hash(), second_step),
        }
    }

    /// The fingerprint under which a member would be, unless it stands whole.
    #[inline(always)]
    fn alias(&self, member: Element<'_>) -> Option<Element<'static>> {
        let (fingerprint, may_be_anchor) = fingerprint(member)?;
        (!(may_be_anchor || self.has_had_collision) || self.whole.get(member).is_none())
            .then_some(fingerprint)
    }

    #[inline]
    fn is_anchor(&self, member: Element<'_>) -> bool {
        may_be_anchor(member.hash()) && self.alias(member).is_none()
    }

    /// The members with this score from a rank on, up to the next anchor.
    fn stretch<'a>(&self, order: &'a Order, rank: usize, score: f64) -> impl Iterator<Item = Element<'a>> {
        from_rank(order, rank)
            .map_while(move |(member, other)| (other == score && !self.is_anchor(member)).then_some(member))
    }

    #[inline]
    fn fingerprinted(&self, fingerprint: Element<'_>) -> Option<Run<'_>> {
        self.fingerprints.as_ref()?.get(fingerprint)
    }

    fn put_fingerprint(&mut self, fingerprint: Element<'_>, score: f64, label: Element<'_>) {
        self.fingerprints.get_or_insert_default().insert([
            fingerprint,
            StoredScore::new(score).element(),
            label,
        ]);
    }

    fn remove_fingerprint(&mut self, fingerprint: Element<'_>) {
        self.fingerprints.take_if(|table| table.remove(fingerprint) && table.len() == 0);
    }

    /// The score that a member has if it is in the set, and whether it was found by its whole name.
    #[inline(always)]
    pub fn likely_score(&self, member: Element<'_>) -> Option<(f64, bool)> {
        let alias = self.alias(member);
        let entry =
            alias.map_or_else(|| self.whole.get(member), |fingerprint| self.fingerprinted(fingerprint));
        Some((score_of(entry?.pair().1), alias.is_none()))
    }

    /// Records a member that the tree has just been given. It `follows_tie` if the one before it has its score.
    #[inline]
    pub fn insert(
        &mut self,
        order: &Order,
        member: Element<'_>,
        score: f64,
        is_new: bool,
        follows_tie: bool,
    ) {
        let rank_after = || order.count_before(&after_entry(member, score));
        if let Some(fingerprint) = self.alias(member) {
            let held = is_new.then(|| self.fingerprinted(fingerprint)).flatten();
            let precedes_tie =
                || from_rank(order, rank_after()).next().is_some_and(|(_, next)| next == score);
            if held.is_some_and(|entry| self.owner(order, entry, Some(member)).is_some()) {
                self.has_had_collision = true;
            } else if may_be_anchor(member.hash()) && (follows_tie || precedes_tie()) {
                self.remove_fingerprint(fingerprint);
            } else {
                let label =
                    if follows_tie { self.label_at(order, rank_after() - 1, score) } else { NO_LABEL };
                return self.put_fingerprint(fingerprint, score, label);
            }
        }
        self.whole.insert([member, StoredScore::new(score).element()]);
        if self.labels_depend_on(member) {
            self.relabel(order, rank_after());
        }
    }

    /// Forgets a member that was in the set. Says whether [`Self::relabel`] must follow.
    #[inline]
    pub fn remove(&mut self, member: Element<'_>) -> bool {
        let Some(fingerprint) = self.alias(member) else {
            return self.whole.remove(member) && self.fingerprints.is_some() && may_be_anchor(member.hash());
        };
        self.remove_fingerprint(fingerprint);
        false
    }

    /// Forgets a member that the tree has lost, unless it has been added again since.
    pub fn purge(&mut self, order: &Order, member: Element<'_>) {
        let is_stale = |entry: Run<'_>| !order.holds(member, score_of(entry.pair().1));
        let is_orphan = |entry: Run<'_>| self.owner(order, entry, None).is_none();
        match self.alias(member) {
            Some(fingerprint) if self.fingerprinted(fingerprint).is_some_and(is_orphan) => {
                self.remove_fingerprint(fingerprint)
            }
            None if self.whole.get(member).is_some_and(is_stale) => _ = self.whole.remove(member),
            _ => {}
        }
    }

    /// Whether [`Self::relabel`] must follow when the tree loses this member.
    #[inline]
    pub fn labels_depend_on(&self, member: Element<'_>) -> bool {
        self.fingerprints.is_some() && self.is_anchor(member)
    }

    /// The label for a member with this score at this rank. The labels before it must be right.
    fn label_at(&self, order: &Order, rank: usize, score: f64) -> Element<'static> {
        let before = entries(Elements::of_tree(order, 0..rank, Direction::Backward), Direction::Backward);
        let hash = before.take_while(|&(_, other)| other == score).find_map(|(member, _)| {
            match self.alias(member) {
                Some(fingerprint) => match self.fingerprinted(fingerprint)?.next_back()? {
                    Element::Int(hash) => Some(Some(hash)),
                    Element::Bytes(_) => Some(None),
                },
                None => {
                    Some(member.hash()).filter(|&hash| may_be_anchor(hash)).map(|hash| Some(hash.0.into()))
                }
            }
        });
        hash.flatten().map_or(NO_LABEL, Element::Int)
    }

    /// Corrects the labels from a rank on, after an anchor has come or gone just before it.
    pub fn relabel(&mut self, order: &Order, rank: usize) {
        let Some((_, score)) = from_rank(order, rank).next().filter(|_| self.fingerprints.is_some()) else {
            return;
        };
        let label = self.label_at(order, rank, score);
        let stale = Vec::from_iter(self.stretch(order, rank, score).filter_map(|member| self.alias(member)));
        if let Some(table) = &mut self.fingerprints {
            stale.into_iter().for_each(|fingerprint| table.set_last(fingerprint, label));
        }
    }

    /// The member, other than `except`, that an entry of the fingerprints stands for, if it is still in the set.
    fn owner<'a>(
        &self,
        order: &'a Order,
        mut entry: Run<'_>,
        except: Option<Element<'_>>,
    ) -> Option<Element<'a>> {
        let (fingerprint, score, label) = (entry.next()?, score_of(entry.next()?), entry.next()?);
        let is_owner =
            |&member: &Element<'_>| self.alias(member) == Some(fingerprint) && Some(member) != except;
        let Element::Int(hash) = label else {
            return self.stretch(order, order.count_before(&before_score(score)), score).find(is_owner);
        };
        let hash = KeyHash(hash as u32);
        let mut anchors = self.whole.entries_near(hash).map(Run::pair);
        anchors.find_map(|(anchor, other)| {
            let is_labelled = score_of(other) == score && anchor.hash() == hash;
            let rank = is_labelled.then(|| order.count_before(&after_entry(anchor, score)))?;
            self.stretch(order, rank, score).find(is_owner)
        })
    }

    /// As [`Table::scan`]. If `has_stale`, each member is checked against the tree.
    pub fn scan<'a>(
        &'a self,
        order: &'a Order,
        has_stale: bool,
        (cursor, count): (u64, usize),
        mut visit: impl FnMut(Element<'a>, f64),
    ) -> u64 {
        let (mut cursor, mut count) = (cursor, count);
        if cursor & IN_FINGERPRINTS == 0 {
            cursor = self.whole.scan(cursor, count, |entry| {
                let (member, score) = (entry.pair().0, score_of(entry.pair().1));
                count = count.saturating_sub(1);
                if !has_stale || order.holds(member, score) {
                    visit(member, score);
                }
            });
            if cursor != 0 {
                return cursor;
            }
        }
        let Some(fingerprints) = &self.fingerprints else { return 0 };
        let next = fingerprints.scan(cursor, count, |entry| {
            if let Some(member) = self.owner(order, entry, None) {
                visit(member, score_of(entry.pair().1));
            }
        });
        if next == 0 { 0 } else { next | IN_FINGERPRINTS }
    }
}
