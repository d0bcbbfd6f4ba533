//! Keeps users' text as text, wherever it is printed.

/// On one line, with anything that could steer a terminal or reorder the line spelled out.
pub fn plain(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (index, line) in text.lines().filter(|line| !line.trim().is_empty()).enumerate() {
        safe.extend((index > 0).then_some(' '));
        for c in line.chars() {
            match c {
                '\t' => safe.push(' '),
                c if steers(c) => safe.extend(c.escape_unicode()),
                c => safe.push(c),
            }
        }
    }
    safe
}

pub(super) fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// For GitHub's Markdown, in a table or out of one.
pub fn markdown(text: &str) -> String {
    let chars: Vec<char> = plain(text).trim().chars().collect();
    let digits = chars.iter().take_while(|c| c.is_ascii_digit()).count();
    let is_word = |at: usize| chars.get(at).is_some_and(|c| c.is_alphanumeric());
    let mut safe = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let special = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '~' | '$' | '&' | '#' | '@' => true,
            '_' => at == 0 || !is_word(at - 1) || !is_word(at + 1),
            // These begin a list or a rule.
            '-' | '+' | '=' => at == 0 && chars.get(1).is_none_or(|&next| next == ' ' || next == c),
            '.' | ')' => at == digits && at > 0 && !is_word(at + 1),
            _ => false,
        };
        safe.extend(special.then_some('\\'));
        safe.push(c);
    }
    safe
}

/// For a spreadsheet, which would run a cell that looks like a formula.
pub fn spreadsheet(text: &str) -> String {
    let text = plain(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// A command that a POSIX shell splits back into these words.
pub fn shell(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    let quote = |word: &str| {
        if word.contains(steers) {
            let bytes = word.bytes().map(|byte| match byte {
                b' '..=b'~' if !matches!(byte, b'\'' | b'\\') => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            });
            return format!("$'{}'", bytes.collect::<String>());
        }
        shlex::try_quote(word).expect("a NUL is a control character").into_owned()
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_are_spelled_out() {
        assert_eq!(plain("a\x1b[2J\u{9b}\u{202e}"), r"a\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(plain("one\r\n\r\ntwo\tthree\rfour\n"), r"one two three\u{d}four");
    }

    #[test]
    fn markdown_is_escaped_only_where_it_would_act() {
        assert_eq!(markdown("a|b <i> [x](y) $1"), r"a\|b \<i\> \[x\](y) \$1");
        assert_eq!(markdown("dead_lettered _x_ 1.5s -3"), r"dead_lettered \_x\_ 1.5s -3");
        assert_eq!(markdown("    - item"), r"\- item");
        assert_eq!(markdown("12. item"), r"12\. item");
    }

    #[test]
    fn a_formula_is_made_text() {
        assert_eq!(spreadsheet("\t=1+1"), "' =1+1");
        assert_eq!(spreadsheet("a=b"), "a=b");
    }

    #[test]
    fn a_shell_reads_back_the_same_words() {
        let words = ["sim", "my file.toml", "price=$5/1M", "it's", "", "a;b", "*"];
        assert_eq!(shlex::split(&shell(words)).unwrap(), words);
        assert_eq!(shell(["a\x1b'b\n"]), r"$'a\033\047b\012'");
    }
}
