//! Just enough HTTP/1.1 for the two places where a library will not do: libprocess peers, which
//! send without waiting and close at once, and pipelined calls.

use std::mem;

use bytes::{Buf, Bytes, BytesMut};

/// The largest head of a message: its first line and its headers.
pub const MAX_HEAD: usize = 16 << 10;
/// The largest body.
pub const MAX_BODY: usize = 32 << 20;
const MAX_HEADERS: usize = 64;

/// A stream that is not HTTP, or has a message that is too large.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FramingError {
    /// The head is malformed.
    #[error("this is not HTTP: {0}")]
    Head(#[from] httparse::Error),
    /// A length is malformed, or a chunk does not end where it says.
    #[error("a body's length is malformed")]
    Length,
    /// A head is over [`MAX_HEAD`], or a body over [`MAX_BODY`].
    #[error("a message is over the limit of 16 KiB for its head, or 32 MiB for its body")]
    TooLarge,
}

/// A request or a response.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// A request's path.
    pub path: String,
    /// A response's status.
    pub status: u16,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, without any chunking.
    pub body: Bytes,
}

impl Message {
    /// The value of the header with this name, which must be in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// Splits a stream that arrives in arbitrary pieces into messages. A message with neither a
/// `Content-Length` nor chunks has no body.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: BytesMut,
    partial: Option<Partial>,
}

/// A message whose head has arrived, and whose body is still arriving.
#[derive(Debug)]
struct Partial {
    message: Message,
    /// The part of the body that has arrived and has not been taken.
    body: BytesMut,
    /// The length of the body, as far as the sender has declared it.
    declared: usize,
    expect: Expect,
}

/// What comes next in a body.
#[derive(Clone, Copy, Debug)]
enum Expect {
    /// This many more bytes, which end the message.
    Rest(usize),
    ChunkSize,
    /// This many more bytes of a chunk.
    Chunk(usize),
    ChunkEnd,
    Trailer,
}

impl Decoder {
    /// Where the next piece of the stream is to be appended.
    pub fn buffer(&mut self) -> &mut BytesMut {
        self.buffer.reserve(4096);
        &mut self.buffer
    }

    /// Whether the stream so far ends inside a message.
    pub fn is_mid_message(&self) -> bool {
        self.partial.is_some() || !self.buffer.is_empty()
    }

    /// The head of the message that is still arriving, and the length declared for its body so far.
    pub fn unfinished(&self) -> Option<(&Message, usize)> {
        self.partial.as_ref().map(|partial| (&partial.message, partial.declared))
    }

    /// Takes the part of an unfinished message's body that has arrived. When the message is
    /// complete, its body will hold only what arrived after this call.
    pub fn take_unfinished_body(&mut self) -> BytesMut {
        self.partial.as_mut().map(|partial| mem::take(&mut partial.body)).unwrap_or_default()
    }

    /// The next message, once all of it has arrived.
    pub fn next_message(&mut self) -> Result<Option<Message>, FramingError> {
        if self.partial.is_none() {
            self.partial = self.head()?;
        }
        while let Some(Partial { message, body, declared, expect }) = &mut self.partial {
            if *declared > MAX_BODY {
                return Err(FramingError::TooLarge);
            }
            match expect {
                Expect::Rest(0) => {
                    message.body = body.split().freeze();
                    return Ok(self.partial.take().map(|partial| partial.message));
                }
                Expect::Chunk(0) => *expect = Expect::ChunkEnd,
                Expect::Rest(_) | Expect::Chunk(_) if self.buffer.is_empty() => break,
                Expect::Rest(left) | Expect::Chunk(left) => {
                    let piece = self.buffer.split_to(self.buffer.len().min(*left));
                    body.extend_from_slice(&piece);
                    *left -= piece.len();
                }
                Expect::ChunkEnd if self.buffer.len() < 2 => break,
                Expect::ChunkEnd => {
                    if self.buffer.split_to(2) != b"\r\n"[..] {
                        return Err(FramingError::Length);
                    }
                    *expect = Expect::ChunkSize;
                }
                Expect::ChunkSize => {
                    let Some(line) = line(&mut self.buffer)? else { break };
                    let Ok(httparse::Status::Complete((_, size))) =
                        httparse::parse_chunk_size(&line)
                    else {
                        return Err(FramingError::Length);
                    };
                    let size = size.try_into().unwrap_or(usize::MAX);
                    *declared = declared.saturating_add(size);
                    *expect = if size == 0 { Expect::Trailer } else { Expect::Chunk(size) };
                }
                Expect::Trailer => match line(&mut self.buffer)? {
                    Some(line) if line.len() <= 2 => *expect = Expect::Rest(0),
                    Some(_) => {}
                    None => break,
                },
            }
        }
        Ok(None)
    }

    /// Takes the next head from the buffer, if all of it has arrived.
    fn head(&mut self) -> Result<Option<Partial>, FramingError> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut message = Message::default();
        let start = self.buffer.get(..MAX_HEAD).unwrap_or(&self.buffer);
        let is_response = start.starts_with(b"HTTP/") || b"HTTP/".starts_with(start);
        let parsed = if is_response {
            let mut response = httparse::Response::new(&mut headers);
            let parsed = response.parse(start)?;
            message.status = response.code.unwrap_or_default();
            parsed
        } else {
            let mut request = httparse::Request::new(&mut headers);
            let parsed = request.parse(start)?;
            message.path = request.path.unwrap_or_default().to_owned();
            parsed
        };
        let httparse::Status::Complete(size) = parsed else {
            return if start.len() < MAX_HEAD { Ok(None) } else { Err(FramingError::TooLarge) };
        };
        let headers = headers.iter().take_while(|header| !header.name.is_empty());
        message.headers = headers
            .map(|header| {
                (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
            })
            .collect();
        self.buffer.advance(size);
        let coding = message.header("transfer-encoding");
        let (declared, expect) = match (coding, message.header("content-length")) {
            (Some(coding), _) if coding.eq_ignore_ascii_case("chunked") => (0, Expect::ChunkSize),
            (Some(_), _) => return Err(FramingError::Length),
            (None, length) => {
                let length = length.unwrap_or("0").parse().map_err(|_| FramingError::Length)?;
                (length, Expect::Rest(length))
            }
        };
        Ok(Some(Partial { message, body: BytesMut::new(), declared, expect }))
    }
}

/// Takes the next line from `buffer`, with its line ending, if all of it has arrived.
fn line(buffer: &mut BytesMut) -> Result<Option<BytesMut>, FramingError> {
    match buffer.iter().take(MAX_HEAD).position(|&byte| byte == b'\n') {
        Some(end) => Ok(Some(buffer.split_to(end + 1))),
        None if buffer.len() < MAX_HEAD => Ok(None),
        None => Err(FramingError::TooLarge),
    }
}

/// Appends a POST to `out`. The path and the headers must have no line breaks: they are not checked.
pub fn post<'a>(
    path: &str,
    headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    body: &[u8],
    out: &mut Vec<u8>,
) {
    out.extend(format!("POST {path} HTTP/1.1\r\nContent-Length: {}\r\n", body.len()).bytes());
    for (name, value) in headers {
        out.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(body);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bodies(stream: &[u8], piece: usize) -> Result<Vec<Bytes>, FramingError> {
        let (mut decoder, mut bodies) = (Decoder::default(), Vec::new());
        for piece in stream.chunks(piece) {
            decoder.buffer().extend_from_slice(piece);
            while let Some(message) = decoder.next_message()? {
                bodies.push(message.body);
            }
        }
        Ok(bodies)
    }

    #[test]
    fn bodies_survive_any_chunking() {
        let mut stream = b"POST /a HTTP/1.1\r\nHost: \r\nTransfer-Encoding: chunked\r\n\r\n\
            2\r\nab\r\n1;x\r\nc\r\n0\r\nT: t\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n"
            .to_vec();
        post("/b", [], b"de", &mut stream);
        for piece in 1..stream.len() {
            assert_eq!(bodies(&stream, piece).unwrap(), ["abc", "", "de"]);
        }
    }

    #[test]
    fn a_huge_length_is_refused_before_its_bytes_arrive() {
        let chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n";
        assert_eq!(bodies(chunked, 99), Err(FramingError::TooLarge));
        let whole = b"POST / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n";
        assert_eq!(bodies(whole, 99), Err(FramingError::TooLarge));
        assert_eq!(bodies(&[b'A'; MAX_HEAD], 99), Err(FramingError::TooLarge));
    }
}
