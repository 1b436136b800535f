"""`python -m qarig.reference.chat [DEFECT]`."""

import sys

from qarig.reference.chat.app import Chats, create_app
from qarig.reference.chat.defects import defects
from qarig.reference.tutor.serving import serve

fault = defects[sys.argv[1]].target if sys.argv[1:] else Chats
serve(create_app(Chats(), fault) if isinstance(fault, str) else create_app(fault()))
