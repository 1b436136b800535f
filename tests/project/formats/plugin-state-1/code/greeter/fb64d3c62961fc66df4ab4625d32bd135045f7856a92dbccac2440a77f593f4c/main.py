class Greeter:
    def __init__(self, host):
        self.host = host

    def health(self):
        return {"ok": True}

    async def greet(self, input):
        greeting = await self.host.get_config("GREETER_GREETING") or "Hello"
        return {"text": f"{greeting}, {input.get('name', 'world')}!"}


def create_plugin(options):
    return Greeter(options.host)
