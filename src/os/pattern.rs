//! Shell patterns as `fnmatch` reads them, for a system that lacks it. Sets have no collating symbols.

pub fn matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern, text.chars());
    // What follows the last star, and where that was last tried.
    let mut retry = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            (pattern, retry) = (rest, Some((rest, text.clone())));
            continue;
        }
        let Some(character) = text.next() else { return pattern.is_empty() };
        if let Some(rest) = after_match(pattern, character) {
            pattern = rest;
        } else if let Some((rest, tried)) = &mut retry {
            tried.next();
            (pattern, text) = (*rest, tried.clone());
        } else {
            return false;
        }
    }
}

/// The rest of the pattern, if its first item matches.
fn after_match(pattern: &str, character: char) -> Option<&str> {
    let set = || in_set(pattern.strip_prefix('[')?, character);
    let plain = || literal(pattern).map(|(wanted, rest)| (wanted == character, rest));
    pattern.strip_prefix('?').or_else(|| set().or_else(plain).and_then(|(is_match, rest)| is_match.then_some(rest)))
}

/// The first character, which may be escaped, and what follows it.
fn literal(pattern: &str) -> Option<(char, &str)> {
    let mut characters = pattern.strip_prefix('\\').unwrap_or(pattern).chars();
    Some((characters.next()?, characters.as_str()))
}

/// Whether a set has the character, and what follows the set. `None` if it is never closed.
fn in_set(set: &str, character: char) -> Option<(bool, &str)> {
    let (is_negated, mut rest) = set.strip_prefix(['!', '^']).map_or((false, set), |rest| (true, rest));
    let mut is_listed = false;
    loop {
        let class = rest.strip_prefix("[:").and_then(|class| class.split_once(":]"));
        let (is_member, after) = match class.and_then(|(name, after)| Some((in_class(name, character)?, after))) {
            Some(found) => found,
            None => {
                let (low, after) = literal(rest)?;
                let end = after.strip_prefix('-').filter(|end| !end.starts_with(']'));
                let (high, after) = end.map_or(Some((low, after)), literal)?;
                ((low..=high).contains(&character), after)
            }
        };
        (is_listed, rest) = (is_listed || is_member, after);
        if let Some(rest) = rest.strip_prefix(']') {
            return Some((is_listed != is_negated, rest));
        }
    }
}

fn in_class(name: &str, character: char) -> Option<bool> {
    Some(match name {
        "alnum" => character.is_ascii_alphanumeric(),
        "alpha" => character.is_ascii_alphabetic(),
        "blank" => matches!(character, ' ' | '\t'),
        "cntrl" => character.is_ascii_control(),
        "digit" => character.is_ascii_digit(),
        "graph" => character.is_ascii_graphic(),
        "lower" => character.is_ascii_lowercase(),
        "print" => matches!(character, ' '..='~'),
        "punct" => character.is_ascii_punctuation(),
        "space" => matches!(character, ' ' | '\t'..='\r'),
        "upper" => character.is_ascii_uppercase(),
        "xdigit" => character.is_ascii_hexdigit(),
        _ => return None,
    })
}

#[cfg(all(test, unix))]
#[test]
fn patterns_match_as_in_fnmatch() {
    let items = ["a", "b", "1", ".", "/", "]", "*", "*", "?", "\\*", "\\[", "[ab]", "[!a]", "[^1-b]", "[]a]", "[a-]"];
    let items = [&items[..], &["[[:digit:].]", "[![:alpha:]]", "[\\]b]", "[.-1a]"]].concat();
    let (mut random, mut found) = (fastrand::Rng::with_seed(1), 0);
    assert!(matches("*[a", "b[a"));
    for _ in 0..100_000 {
        let pattern: String = (0..random.usize(..5)).map(|_| items[random.usize(..items.len())]).collect();
        let text: String = (0..random.usize(..5)).map(|_| char::from(b"aab1./*[]-"[random.usize(..10)])).collect();
        let [c_pattern, c_text] = [&pattern, &text].map(|text| std::ffi::CString::new(&**text).unwrap());
        let expected = super::posix::matches_shell_pattern(&c_pattern, &c_text);
        assert_eq!(matches(&pattern, &text), expected, "{pattern} on {text}");
        found += usize::from(expected);
    }
    assert!(found > 5000);
}
