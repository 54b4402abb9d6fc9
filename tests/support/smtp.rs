//! A mail server that speaks plain SMTP, wants a full name in EHLO, and refuses `gone@` and `greylisted@`.
//! The system tests try TLS and logins against aiosmtpd.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Acceptor, Stream};

#[derive(Clone, Debug)]
pub struct Mail {
    pub to: String,
    /// As it came.
    pub data: String,
}

impl Mail {
    /// With long lines joined again.
    pub fn text(&self) -> String {
        self.data.replace("=\r\n", "").replace("\r\n ", " ").replace("=3D", "=")
    }
}

#[derive(Default)]
struct State {
    mails: Vec<Mail>,
    is_down: bool,
}

pub struct MailServer {
    acceptor: Acceptor,
    state: Arc<Mutex<State>>,
}

impl MailServer {
    pub fn start() -> MailServer {
        let state = Arc::<Mutex<State>>::default();
        let its_state = state.clone();
        MailServer { acceptor: Acceptor::start(None, move |stream| converse(&its_state, stream)), state }
    }

    /// Lines for the top of a settings file.
    pub fn settings(&self) -> String {
        format!(
            "mail = {{ smtp_url = 'smtp://{}', from = 'Hooks <hooks@sender.test>', operator = 'ops@sender.test' }}\n",
            self.acceptor.address
        )
    }

    /// While down it drops every connection.
    pub fn set_down(&self, is_down: bool) {
        self.state.lock().is_down = is_down;
    }

    pub fn to(&self, recipient: &str) -> Vec<Mail> {
        self.state.lock().mails.iter().filter(|mail| mail.to.eq_ignore_ascii_case(recipient)).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.state.lock().mails.len()
    }
}

fn converse(state: &Mutex<State>, mut stream: BufReader<Box<dyn Stream>>) -> io::Result<()> {
    let (mut recipients, mut answer) = (Vec::new(), "220 mail.test\r\n");
    while !state.lock().is_down {
        stream.get_mut().write_all(answer.as_bytes())?;
        let mut line = String::new();
        stream.read_line(&mut line)?;
        answer = "250 ok\r\n";
        match line.get(..4) {
            None | Some("QUIT") => return stream.get_mut().write_all(b"221 bye\r\n"),
            Some("EHLO") if !line.contains('.') => answer = "504 5.5.2 need a full name\r\n",
            Some("RCPT") if line.contains("<gone@") => answer = "550 5.1.1 no such user\r\n",
            Some("RCPT") if line.contains("<greylisted@") => answer = "450 4.2.0 come back later\r\n",
            Some("RCPT") => recipients.push(line.split(['<', '>']).nth(1).unwrap().to_string()),
            Some("DATA") => {
                stream.get_mut().write_all(b"354 go on\r\n")?;
                let mut data = String::new();
                while !data.ends_with("\r\n.\r\n") && stream.read_line(&mut data)? > 0 {}
                state.lock().mails.extend(recipients.drain(..).map(|to| Mail { to, data: data.clone() }));
            }
            Some(_) => {}
        }
    }
    Ok(())
}
