//! What one source file declares and names. Code under `#[cfg(test)]` is left out.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path.
pub type Path = Vec<String>;

#[derive(Default)]
pub struct Source {
    /// The modules that it declares, each in a file of its own.
    pub children: Vec<String>,
    /// The paths in its `pub use` items. They pass a name on, and need nothing.
    pub exports: Vec<Path>,
    /// Every other path, inside macros too.
    pub paths: Vec<Path>,
}

impl Source {
    pub fn parse(text: &str) -> Result<Self, String> {
        let stream: TokenStream = text.parse().map_err(|error| format!("{error}"))?;
        let mut source = Self::default();
        source.scan(stream);
        Ok(source)
    }

    fn scan(&mut self, stream: TokenStream) {
        let tokens: Vec<TokenTree> = stream.into_iter().collect();
        let mut rest = &tokens[..];
        let mut is_public = false;
        while let [first, after @ ..] = rest {
            let follows_pub = std::mem::take(&mut is_public);
            rest = match (first, after) {
                (TokenTree::Punct(_), [attribute, item @ ..]) if is_test_attribute(attribute) => after_item(item),
                _ if is_word(first, "pub") => {
                    is_public = true;
                    after_visibility(after)
                }
                (_, [name, end, next @ ..]) if is_word(first, "mod") && is_sign(end, ';') => {
                    self.children.push(name.to_string());
                    next
                }
                _ if follows_pub && is_word(first, "use") => read_paths(after, Path::new(), &mut self.exports),
                (TokenTree::Ident(_), _) if after_separator(after).is_some() => {
                    read_paths(rest, Path::new(), &mut self.paths)
                }
                (TokenTree::Group(group), _) => {
                    self.scan(group.stream());
                    after
                }
                _ => after,
            };
        }
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign)
}

fn is_group(token: &TokenTree, delimiter: Delimiter) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == delimiter)
}

fn is_test_attribute(token: &TokenTree) -> bool {
    is_group(token, Delimiter::Bracket) && token.to_string().replace(' ', "") == "[cfg(test)]"
}

fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let end = tokens.iter().position(|token| is_sign(token, ';') || is_group(token, Delimiter::Brace));
    end.map_or(&[], |end| &tokens[end + 1..])
}

fn after_visibility(tokens: &[TokenTree]) -> &[TokenTree] {
    match tokens {
        [scope, rest @ ..] if is_group(scope, Delimiter::Parenthesis) => rest,
        _ => tokens,
    }
}

fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, rest @ ..] if is_sign(first, ':') && is_sign(second, ':') => Some(rest),
        _ => None,
    }
}

/// Reads `a::b` or `a::{b, c::d}` into `found`, and returns the tokens after it.
fn read_paths<'a>(tokens: &'a [TokenTree], mut prefix: Path, found: &mut Vec<Path>) -> &'a [TokenTree] {
    match tokens {
        [TokenTree::Ident(segment), rest @ ..] => {
            prefix.push(segment.to_string());
            if let Some(rest) = after_separator(rest) {
                return read_paths(rest, prefix, found);
            }
            found.push(prefix);
            rest
        }
        [TokenTree::Group(list), rest @ ..] if list.delimiter() == Delimiter::Brace => {
            let inner: Vec<TokenTree> = list.stream().into_iter().collect();
            for branch in inner.split(|token| is_sign(token, ',')).filter(|branch| !branch.is_empty()) {
                read_paths(branch, prefix.clone(), found);
            }
            rest
        }
        _ => {
            found.push(prefix);
            tokens
        }
    }
}
