//! Rules for the keys that start with a prefix. The longest prefix wins.
//!
//! A lookup runs on every write, so it goes down a trie that looks only at the bytes where prefixes differ,
//! and compares a whole prefix once, at the end.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyRule {
    pub prefix: Box<[u8]>,
    pub jitter_percent: u32,
    pub max_bytes: Option<usize>,
    pub max_elements: Option<usize>,
    /// From eviction.
    pub is_spared: bool,
}

impl KeyRule {
    #[inline]
    pub fn has_limit(&self) -> bool {
        self.max_bytes.is_some() | self.max_elements.is_some()
    }
}

/// Stands for no node, and for no rule.
const NONE: u32 = u32::MAX;

#[derive(Debug)]
struct Node {
    /// The rules below agree on this many bytes, and the next one chooses among `children`.
    depth: usize,
    lowest_byte: u8,
    children: Box<[u32]>,
    /// The rule that ends here, or else the nearest above.
    rule: u32,
}

#[derive(Debug, Default)]
pub struct KeyRules {
    /// In the order of their prefixes.
    rules: Vec<KeyRule>,
    /// For each rule, the one with the longest prefix of its prefix.
    outer_rules: Vec<u32>,
    /// The root is last.
    nodes: Vec<Node>,
    has_limits: bool,
    least_max_bytes: Option<usize>,
    spares_keys: bool,
}

impl KeyRules {
    /// These rules, with the one for `prefix` replaced, added or removed.
    pub fn with(&self, prefix: &[u8], rule: Option<KeyRule>) -> Self {
        let mut rules =
            Vec::from_iter(self.iter().filter(|rule| *rule.prefix != *prefix).cloned().chain(rule));
        rules.sort_by(|left, right| left.prefix.cmp(&right.prefix));
        let mut built = Self {
            outer_rules: vec![NONE; rules.len()],
            nodes: Vec::new(),
            has_limits: rules.iter().any(KeyRule::has_limit),
            least_max_bytes: rules.iter().filter_map(|rule| rule.max_bytes).min(),
            spares_keys: rules.iter().any(|rule| rule.is_spared),
            rules,
        };
        if !built.rules.is_empty() {
            built.add_node(0, built.len(), NONE);
        }
        built
    }

    fn add_node(&mut self, mut start: usize, end: usize, mut rule: u32) -> u32 {
        let (first, last) = (&self.rules[start].prefix, &self.rules[end - 1].prefix);
        let depth = first.iter().zip(last).take_while(|(left, right)| left == right).count();
        if first.len() == depth {
            self.outer_rules[start] = std::mem::replace(&mut rule, start as u32);
            start += 1;
        }
        let lowest_byte = self.rules[start..end].first().map_or(0, |rule| rule.prefix[depth]);
        let mut children = Vec::new();
        while start < end {
            let byte = self.rules[start].prefix[depth];
            let len = self.rules[start..end].partition_point(|rule| rule.prefix[depth] == byte);
            children.resize(usize::from(byte - lowest_byte), NONE);
            children.push(self.add_node(start, start + len, rule));
            start += len;
        }
        self.nodes.push(Node { depth, lowest_byte, children: children.into(), rule });
        self.nodes.len() as u32 - 1
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<&KeyRule> {
        let mut node = self.nodes.last()?;
        while let Some(byte) = key.get(node.depth)
            && let Some(&child) = node.children.get(usize::from(byte.wrapping_sub(node.lowest_byte)))
            && let Some(child) = self.nodes.get(child as usize)
        {
            node = child;
        }
        let mut number = node.rule as usize;
        loop {
            let rule = self.rules.get(number)?;
            if key.get(..rule.prefix.len()).is_some_and(|start| crate::key::same_bytes(start, &rule.prefix)) {
                return Some(rule);
            }
            number = self.outer_rules[number] as usize;
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &KeyRule> {
        self.rules.iter()
    }

    pub fn len(&self) -> usize {
        self.rules.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn has_limits(&self) -> bool {
        self.has_limits
    }

    /// Whether any key may hold a string of this length, which saves finding its rule.
    #[inline]
    pub fn all_allow(&self, len: usize) -> bool {
        self.least_max_bytes.is_none_or(|limit| len <= limit)
    }

    #[inline]
    pub(crate) fn spares_any(&self) -> bool {
        self.spares_keys
    }

    #[inline]
    pub(crate) fn spares(&self, key: &[u8]) -> bool {
        self.find(key).is_some_and(|rule| rule.is_spared)
    }
}

#[cfg(test)]
#[test]
fn the_longest_prefix_wins() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut name = || Vec::from_iter((0..rng.usize(..6)).map(|_| [0, b'a', b'b', 255][rng.usize(..4)]));
    let mut rules = KeyRules::default();
    for step in 0..400 {
        let prefix = name();
        let rule = KeyRule { prefix: prefix.clone().into(), jitter_percent: step, ..KeyRule::default() };
        rules = rules.with(&prefix, (step % 3 > 0).then_some(rule));
        for key in std::iter::repeat_with(&mut name).take(50) {
            let matching = rules.iter().filter(|rule| key.starts_with(&rule.prefix));
            assert_eq!(rules.find(&key), matching.max_by_key(|rule| rule.prefix.len()));
        }
    }
}
