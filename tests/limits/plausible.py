"""Commands that mostly keep the rules, in which any field may be given an odd value."""

from gemmini_sim._isa import encoding as e
from gemmini_sim._isa.encoding import Funct, Selector
from gemmini_sim._isa.loops.fields import CONV, MATMUL

DRAM = 0x8100_0000
EDGES = 0, 2**14, 2**31, 2**32, 2**39, 2**48, 2**63
"""Addresses at which pages end, or some integer type does."""
SCALES = e.ONE, e.ONE, 0x3C00_0000, 0xBF00_0000, 0, 1, 0x7F7F_FFFF, 0x7F80_0000, 0x7FC0_0000


def odd_value(random, width):
    """Near a power of two, or of any length."""
    bits = random.randint(0, width)
    value = (
        (1 << bits) + random.randint(-2, 1) if random.getrandbits(1) else random.getrandbits(bits)
    )
    return value % 2**width


class Plausible:
    """Each public method gives a few commands. `oddness` is the share of fields that are odd."""

    def __init__(self, random, config, oddness):
        self.random, self.config, self.dim, self.oddness = random, config, config.dim, oddness
        self.base = DRAM if random.random() < 0.7 else random.choice(EDGES) - 2000
        self.span = random.choice((64, 4096, 4096, 1 << 20))
        self.acc_columns = max(config.dim, config.dma_max_bytes // 4)
        self.tiles = min(config.accumulator_rows, config.scratchpad_rows // 2) // config.dim

    def _upto(self, most, least=1):
        """The largest is likely: it takes the fast paths."""
        draw = self.random.random()
        return most if draw < 0.3 else least + int((draw - 0.3) / 0.7 * (most - least + 1))

    def _chance(self, share=0.5):
        return self.random.random() < share

    def _field(self, value, width=64):
        return odd_value(self.random, width) if self._chance(self.oddness) else value % 2**width

    def _word(self, *fields):
        return sum(self._field(value, field.width) << field.low for field, value in fields)

    def address(self):
        offset = self.random.randrange(self.span)
        return self._field(self.base + (offset & -16 if self._chance(0.7) else offset))

    def _stride(self):
        return self.random.choice((0, 1, 3, self.dim, 4 * self.dim, 64, 100, 4096, 2**14 - 1, -64))

    def _local(self, accumulator):
        row = self.random.choice((0, self.dim, 2 * self.dim, -self.dim, -1, self._upto(80)))
        rows = self.config.accumulator_rows if accumulator else self.config.scratchpad_rows
        if not accumulator:
            return row % rows
        norm = self._upto(7) if self._chance(0.3) else 0
        flags = e.put(e.ACCUMULATE, self._chance()) | e.put(e.FULL_WIDTH, self._chance(0.2))
        return row % rows | flags | e.put(e.IN_ACCUMULATOR, 1) | e.put(e.NORM_COMMAND, norm)

    def _operand(self, local, columns=None):
        shape = (e.COLUMNS, self._upto(columns or self.dim)), (e.ROWS, self._upto(self.dim))
        return self._word((e.LOCAL_ADDRESS, local), *shape)

    def _config(self, selector, rs2, *fields):
        return [(Funct.CONFIG, selector | self._word(*fields), rs2)]

    def _move(self, funct, address):
        columns = self.acc_columns if self._chance(0.3) else self.dim
        return [(funct, address, self._operand(self._local(self._chance()), columns))]

    def config_execute(self, transposes=None):
        """`transposes` gives what a hardware loop needs."""
        free, dataflow = transposes is None, self.config.dataflow
        a, b = (self._chance(0.3), self._chance(0.2)) if free else transposes
        a_stride, c_stride = (self._upto(4, 0) if free and self._chance(0.3) else 1 for _ in "ac")
        stationary = dataflow == "ws" or (dataflow == "both" and (not free or self._chance()))
        return self._config(
            Selector.EXECUTE,
            self._word((e.SHIFT, self._upto(33, 0)), (e.C_STRIDE, c_stride)),
            (e.WEIGHT_STATIONARY, stationary),
            (e.EXECUTE_ACTIVATION, self._chance()),
            (e.STRIDES_ONLY, free and self._chance(0.1)),
            (e.TRANSPOSE_A, a),
            (e.TRANSPOSE_B, b),
            (e.A_STRIDE, a_stride),
        )

    def config_load(self, slot=None, shrunk=False):
        free = slot is None and self._chance()
        return self._config(
            Selector.LOAD,
            self._field(self._stride()),
            (e.LOAD_SLOT, self._upto(2, 0) if slot is None else slot),
            (e.SHRUNK, shrunk or (free and self._chance())),
            (e.PIXEL_REPEATS, self._upto(4) if free and self._chance(0.3) else 1),
            (e.BLOCK_STRIDE, self.dim + (self._upto(40, 0) if free else 0)),
            (e.LOAD_SCALE, self.random.choice(SCALES)),
        )

    def config_store(self, *pooling):
        activation = self._upto(3 if self.config.has_normalizations else 1, 0)
        scale = self.random.choice(SCALES)
        rs2 = self._word((e.STORE_STRIDE, self._stride()), (e.STORE_SCALE, scale))
        return self._config(Selector.STORE, rs2, (e.STORE_ACTIVATION, activation), *pooling)

    def config_norm(self):
        constants = [self.random.choice((0, 1, -1, 27, -300, 2**31 - 1, 2**31)) for _ in range(3)]
        flags = e.NORM_ID, e.NORM_ACTIVATION_HIGH, e.NORM_ID_ONLY, e.NORM_CONSTANT_IS_INVERSE
        rs2 = self._word((e.NORM_QB, constants[0]), (e.NORM_QC, constants[1]))
        fields = [(flag, self._chance(0.4)) for flag in flags]
        return self._config(Selector.NORM, rs2, (e.NORM_CONSTANT, constants[2]), *fields)

    def load(self):
        funct = self.random.choice((Funct.MVIN, Funct.MVIN2, Funct.MVIN3))
        return self._move(funct, 0 if self._chance(0.1) else self.address())

    def store(self):
        if self.config.hardware_version == "master" and self._chance(0.1):
            return self._move(Funct.MVOUT_SPAD, self._local(False) | self._upto(3, 0) << 32)
        return self._move(Funct.MVOUT, self.address())

    def pooled_store(self):
        window = [(field, self._upto(3, 0)) for field in (e.POOL_STRIDE, e.POOL_TOP, e.POOL_LEFT)]
        sizes = e.POOL_IMAGE_COLUMNS, e.POOLED_ROWS, e.POOLED_COLUMNS, e.TILE_ROWS, e.TILE_COLUMNS
        most = self.random.choice((2, 6, 30))
        pooling = *window, (e.POOL_SIZE, self._upto(3)), *((f, self._upto(most)) for f in sizes)
        return self.config_store(*pooling) + self.store() + self.config_store()

    def _source(self, garbage):
        return self._operand(e.GARBAGE if self._chance(garbage) else self._local(False))

    def preload(self):
        c = e.GARBAGE if self._chance(0.15) else self._local(self._chance(0.8))
        return [(Funct.PRELOAD, self._source(0.3), self._operand(c))]

    def compute(self):
        funct = self.random.choice((Funct.COMPUTE_PRELOADED, Funct.COMPUTE_ACCUMULATED))
        return [(funct, self._source(0.1), self._source(0.6))]

    def pair(self):
        return self.preload() + self.compute()

    def other(self):
        funct = self.random.choice((Funct.FENCE, Funct.FENCE, Funct.FLUSH, Funct.CLKGATE_EN))
        return [(funct, self._field(0), 0)]

    def counter(self):
        return [(Funct.COUNTER, self.random.getrandbits(32) & self.random.getrandbits(32), 0)]

    def _loop(self, start, table, values):
        words = [0] * (1 + max(parameter.word for parameter in table.values()))
        for name, (word, low, width) in table.items():
            words[word] |= self._field(values.get(name, 0), width) << low
        places = [*range(1, len(words) // 2), 0]
        return [(start + place, words[2 * place], words[2 * place + 1]) for place in places]

    def _flags(self, names, share):
        return {name: self._chance(share) for name in names.split()}

    def _common(self, addresses):
        p = {name: self.address() if self._chance(0.85) else 0 for name in addresses.split()}
        return p | {"a_spad_id": self._upto(2, 0), "b_spad_id": self._upto(2, 0)}

    def matmul_loop(self):
        p = self._common("a b c d") | self._flags("ex_accumulate low_d", 0.5)
        p |= self._flags("full_c a_transpose b_transpose is_resadd", 0.2)
        p["activation"] = self._upto(4 if self.config.has_normalizations else 1, 0)
        most = self.random.choice((1, 2, 5)) if self.tiles > 32 else self._upto(2)
        for axis in "ijk":
            p |= {axis: self._upto(most), f"pad_{axis}": self._upto(self.dim, 0) % self.dim}
        p |= {f"{name}_stride": self._stride() for name in "abcd"}
        commands = self.config_execute((p["a_transpose"], p["b_transpose"]))
        for slot, shrunk in enumerate((p["is_resadd"], p["is_resadd"], p["low_d"])):
            commands += self.config_load(slot, shrunk)
        if self.config.hardware_version == "master" and self._chance():
            p |= self._flags("skip_a skip_b skip_d skip_execute skip_store spad_only", 0.3)
            p |= {"inc_acc_addr": self._chance(), "c_spad_addr": self._local(False)}
            if self._chance(0.3):
                commands += [(Funct.LOOP_WS_SPAD_AB, self._local(False), self._local(False))]
        return commands + self._loop(Funct.LOOP_WS, MATMUL, p)

    def conv_loop(self):
        p = dict.fromkeys(CONV, 0) | self._common("weights output bias input")
        p |= self._flags("no_bias dw downsample activation input_dilated wrot180", 0.15)
        p |= self._flags("trans_output_1203 trans_weight_1203 trans_weight_0132", 0.1)
        p |= self._flags("trans_input_3120", 0.1) | self._flags("no_pool", 0.6)
        p |= self._flags("lpad rpad upad dpad plpad prpad pupad pdpad", 0.25)
        small = "batches krows kcols stride kernel_dilation pool_size pool_stride porows pocols"
        mosts = (1, 3) if self.tiles > 32 else (1, 1, 1, 2)
        p |= {name: self._upto(self.random.choice(mosts)) for name in small.split()}
        p |= {"orows": self._upto(4), "ocols": self._upto(self.random.choice((4, self.dim + 2)))}
        p |= {"pochs": self._upto(self.dim + 3), "kchs": self._upto(self.dim + 3)}
        if self._chance(0.2):
            p |= {"max_pixels_per_row": self._upto(4), "kchs": self._upto(self.dim // 4)}
        wholes = [name for name in CONV if name.endswith(("_dim", "_channels", "batch_size"))]
        wholes += "in_stride", "out_stride", "weight_stride"
        p |= {name: self._upto(40) for name in wholes}
        transposes = p["trans_input_3120"], p["trans_weight_0132"]
        return self.config_execute(transposes) + self._loop(Funct.LOOP_CONV_WS, CONV, p)

    def commands(self, count):
        """At least `count`. Each stream has a mix of its own, so that some repeat one kind."""
        kinds = {self.load: 8, self.store: 6, self.pair: 8, self.other: 2, self.config_load: 2}
        once = self.config_execute, self.config_store, self.pooled_store, self.preload, self.compute
        kinds |= dict.fromkeys((*once, self.counter), 1)
        runs_loops = self.config.dataflow != "os" and self.tiles >= 4
        kinds |= dict.fromkeys((self.matmul_loop, self.conv_loop), 2 if runs_loops else 0.1)
        kinds[self.config_norm] = 2 if self.config.has_normalizations else 0.1
        weights = [weight * self.random.random() ** 2 for weight in kinds.values()]
        commands = self.config_execute() + self.config_store() if self._chance(0.8) else []
        while len(commands) < count:
            commands += self.random.choices(list(kinds), weights)[0]()
        return commands
