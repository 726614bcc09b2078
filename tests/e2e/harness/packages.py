"""A Python package index with one package."""

import io
import zipfile


def wheel(name):
    files = {
        f"{name}.py": "",
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{name}-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{name}-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return packed.getvalue()


def serve_greeting(internet, name="greeting"):
    @internet.route(f"/simple/{name}/")
    async def index(request):
        link = f'<a href="/{name}-1.0-py3-none-any.whl">{name}</a>'.encode()
        await request.respond(link, headers={"content-type": "text/html"})

    @internet.route(f"/{name}-1.0")
    async def download(request):
        await request.respond(wheel(name))
