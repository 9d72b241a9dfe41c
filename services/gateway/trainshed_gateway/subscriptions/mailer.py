"""One e-mail, through the server that an administrator has named."""

import asyncio
import ssl
from collections.abc import Sequence
from email.message import EmailMessage

import aiosmtplib

from trainshed_gateway.subscriptions.outcomes import Outcome
from trainshed_gateway.subscriptions.poster import TRY_SECONDS
from trainshed_proto.subscriptions import NewMailServer

_USUAL_PORTS = {"starttls": 587, "tls": 465, "none": 25}


async def send_mail(server: NewMailServer, tls: ssl.SSLContext, mail: EmailMessage, to: Sequence[str]) -> Outcome:
    try:
        async with asyncio.timeout(TRY_SECONDS):
            refused, _ = await aiosmtplib.send(
                mail,
                sender=server.sender,
                recipients=to,
                hostname=server.host,
                port=server.port or _USUAL_PORTS[server.security],
                username=server.username,
                password=server.password,
                local_hostname=server.sender.partition("@")[2],
                use_tls=server.security == "tls",
                start_tls=server.security == "starttls",
                tls_context=tls,
            )
    except aiosmtplib.SMTPRecipientsRefused as error:
        return _refusal(error.recipients[0], final=all(each.code >= 500 for each in error.recipients))
    except aiosmtplib.SMTPResponseException as error:
        # An administrator can mend the login or the sender, and the retries then bring the mail.
        return _refusal(error, final=isinstance(error, aiosmtplib.SMTPDataError) and error.code >= 500)
    except (aiosmtplib.SMTPException, OSError, UnicodeError) as error:
        return Outcome(error=f"The mail server cannot be used: {str(error) or 'it did not answer in time.'}")
    if refused:  # another try would send it twice to the others
        return Outcome(error=f"The mail server refused {', '.join(refused)}, and took it for the rest.", final=True)
    return Outcome(250)


def _refusal(error: aiosmtplib.SMTPResponseException, *, final: bool) -> Outcome:
    return Outcome(error.code, f"The mail server answered {error.code}: {error.message}", final=final)
