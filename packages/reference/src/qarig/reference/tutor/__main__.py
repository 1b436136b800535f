from qarig.reference.tutor.app import create_app
from qarig.reference.tutor.serving import serve

serve(create_app())
