"""A Python package index with one package."""

import io
import zipfile


def wheel():
    files = {
        "greeting.py": "",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def serve_greeting(internet):
    @internet.route("/simple/greeting/")
    async def index(request):
        link = b'<a href="/greeting-1.0-py3-none-any.whl">greeting</a>'
        await request.respond(link, headers={"content-type": "text/html"})

    @internet.route("/greeting-1.0")
    async def download(request):
        await request.respond(wheel())
