"""redis-py's bf() and cf(), in both protocols."""

import os
import unittest

import redis


def field(info, name, label):
    """Depending on the protocol, redis-py gives an object or the server's own map."""
    return info[label.encode()] if isinstance(info, dict) else getattr(info, name)


def copy_in_chunks(api, source, target):
    iterator, chunk = api.scandump(source, 0)
    while iterator:
        api.loadchunk(target, iterator, chunk)
        iterator, chunk = api.scandump(source, iterator)


class Resp2(unittest.TestCase):
    protocol = 2

    def setUp(self):
        socket = os.environ["CACHEWALL_SOCKET"]
        self.client = redis.Redis(unix_socket_path=socket, protocol=self.protocol)
        self.addCleanup(self.client.close)
        self.client.flushall()

    def test_bloom(self):
        bf = self.client.bf()
        self.assertTrue(bf.create("ids", 1e-9, 1000, expansion=4))
        self.assertEqual([bf.add("ids", "a"), bf.add("ids", "a")], [1, 0])
        self.assertEqual(bf.madd("ids", "a", "b"), [0, 1])
        self.assertEqual(bf.insert("ids", ["b", "c"], noCreate=True), [0, 1])
        self.assertEqual([bf.exists("ids", "c"), bf.exists("ids", "d")], [1, 0])
        self.assertEqual(bf.card("ids"), 3)
        info = bf.info("ids")
        self.assertEqual(field(info, "capacity", "Capacity"), 1000)
        self.assertEqual(field(info, "expansionRate", "Expansion rate"), 4)
        copy_in_chunks(bf, "ids", "copy")
        self.assertEqual(bf.mexists("copy", "a", "c", "d"), [1, 1, 0])

    def test_bloom_of_fixed_size(self):
        bf = self.client.bf()
        added = bf.insert("ids", ["a", "b"], capacity=2, error=1e-9, noScale=True)
        self.assertEqual(added, [1, 1])
        self.assertIsNone(field(bf.info("ids"), "expansionRate", "Expansion rate"))
        with self.assertRaisesRegex(redis.ResponseError, "filter is full"):
            bf.add("ids", "c")

    def test_cuckoo(self):
        cf = self.client.cf()
        options = {"expansion": 2, "bucket_size": 3, "max_iterations": 50}
        self.assertTrue(cf.create("ids", 1000, **options))
        self.assertEqual([cf.add("ids", "a"), cf.addnx("ids", "a")], [1, 0])
        self.assertEqual(cf.insert("ids", ["a", "b"], nocreate=True), [1, 1])
        self.assertEqual(cf.insertnx("ids", ["b", "c"], capacity=10), [0, 1])
        self.assertEqual(cf.count("ids", "a"), 2)
        self.assertEqual([cf.delete("ids", "b"), cf.exists("ids", "b")], [1, 0])
        info = cf.info("ids")
        self.assertEqual(field(info, "bucketSize", "Bucket size"), 3)
        self.assertEqual(field(info, "deletedNum", "Number of items deleted"), 1)
        copy_in_chunks(cf, "ids", "copy")
        self.assertEqual(cf.mexists("copy", "a", "b", "c"), [1, 0, 1])


class Resp3(Resp2):
    protocol = 3
