"""Closed vocabularies for coded fields.

A name typed into a coded field looks like a code, so only known terms are kept; the rest are OTHER.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

OTHER = "OTHER"


class Vocabulary(Mapping[str, str]):
    """The term for each squashed spelling, code and code meaning.

    `plain` lists terms, and each keyword gives a term's other spellings. `groups` numbers the standard's
    code tables (PS3.16) that add to them. Those are slow to load, so they wait for an uncommon word.
    """

    def __init__(self, plain: str, groups: tuple[int, ...] = (), **synonyms: str) -> None:
        spellings = {word: term for term, words in synonyms.items() for word in (term, *words.split())}
        self.common = {word: word for word in plain.split()} | spellings
        self._groups = groups

    def __getitem__(self, spelling: str) -> str:
        return self.common.get(spelling) or (self._all if spelling else self.common)[spelling]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @cached_property
    def _all(self) -> dict[str, str]:
        terms = dict(self.common)
        for meaning, codes in _concepts(self._groups):
            short = squash(re.sub(r"\b(and|joint|bone|region|projection)\b", "", meaning))
            name = terms.get(codes[0]) or terms.get(short, short)
            terms = dict.fromkeys((name, squash(meaning), *codes), name) | terms
        return terms


def _concepts(groups: tuple[int, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each concept's meaning, with its SNOMED CT code and the SNOMED RT code that older consoles write."""
    for group in groups:
        from pydicom.sr import Collection, coding

        for concept in Collection(f"CID{group}").concepts.values():
            retired = coding.snomed_mapping["SCT"].get(concept.value, concept.value)
            yield concept.meaning, [concept.value, squash(retired)]


MODALITIES = Vocabulary(
    "BMD CR CT DR DX ES GM IO IVUS MG MR NM OCT OP OPT OT PT PX RF RG RTIMAGE SC SM US XA XC"
)
LATERALITIES = Vocabulary("", L="LEFT OS 7771000", R="RIGHT OD 24028007", B="BOTH OU BILATERAL", U="UNPAIRED")
BODY_PARTS = Vocabulary(
    """ABDOMEN ABDOMENPELVIS ANKLE BRAIN CALCANEUS CHESTABDOMEN CLAVICLE COCCYX ELBOW EXTREMITY FEMUR FINGER
    FOOT FOREARM HAND HEAD HEART HIP HUMERUS JAW KIDNEY KNEE LIVER LUNG NECK PATELLA PELVIS PHANTOM RIB
    SCAPULA SHOULDER SKULL SPINE STERNUM THIGH THUMB TOE WRIST""",
    groups=(4009,),
    CHEST="THORAX TORAX TORACE PORTCHEST PORTABLECHEST 51185008 816094009 TD3000",
    BREAST="MAMMA 76752008 T04000",
    EYE="RETINA FUNDUS",
    ARM="UPPERARM",
    LEG="LOWERLEG",
    ORBIT="ORBITALSTRUCTURE",
    CSPINE="CERVICALSPINE",
    TSPINE="THORACICSPINE",
    LSPINE="LUMBARSPINE",
    LSSPINE="LUMBOSACRALSPINE",
    SSPINE="SACRUM",
    CHESTABDPELVIS="CHESTABDOMENPELVIS",
    WHOLEBODY="ENTIREBODY",
)
VIEWS = Vocabulary(
    "RLD LLD AT CV",
    groups=(4010, 4014),
    PA="POSTEROANTERIOR R10214 272479007",
    AP="ANTEROPOSTERIOR R10206 399348003",
    FRONTAL="FRONTALE FRONTAAL",
    LL="LEFTLATERAL LLAT R10236 399173006",
    RL="RIGHTLATERAL RLAT R10232 399198007",
    LATERAL="L LAT LATERALE LATERAAL SEITLICH SEITL PROFIL PERFIL",
    OBLIQUE="OBL",
    LLO="LEFTLATERALOBLIQUE",
    RLO="RIGHTLATERALOBLIQUE",
    LAO="LEFTANTERIOROBLIQUE",
    RAO="RIGHTANTERIOROBLIQUE",
    LPO="LEFTPOSTERIOROBLIQUE",
    RPO="RIGHTPOSTERIOROBLIQUE",
    CC="CRANIOCAUDAL LCC RCC R10242 399162004",
    MLO="MEDIOLATERALOBLIQUE LMLO RMLO R10226 399368009",
    ML="MEDIOLATERAL MEDIALLATERAL R10224 399260004",
    LM="LATEROMEDIAL LATERALMEDIAL R10228 399352003",
    LMO="LATEROMEDIALOBLIQUE",
    FB="CAUDOCRANIAL",
    SIO="SUPEROLATERALTOINFEROMEDIALOBLIQUE",
    ISO="INFEROMEDIALTOSUPEROLATERALOBLIQUE",
    XCC="CRANIOCAUDALEXAGGERATED R102CF 399265009",
    XCCL="CRANIOCAUDALEXAGGERATEDLATERALLY LXCCL RXCCL R1024A 399192008",
    XCCM="CRANIOCAUDALEXAGGERATEDMEDIALLY LXCCM RXCCM R1024B 399101009",
    SPECIMEN="TISSUESPECIMEN TISSUESPECIMENFROMBREAST",
)
LATERAL_VIEWS = {"LL", "RL", "LATERAL"}

_EVERYDAY_WORDS = {"L", "AT", "CV", "ISO", "FB", "LL", "RL"}
"""Views when they stand alone, but in a description more often a side, a lower limb or plain English."""
_HINTS_OF_A_VIEW = {"LL", "RL", "FACE", "FRONT", "FRENTE", "DV", "VD", "VA", "SIDE", "DECUB", "DECUBITUS"}
"""Too vague to name a view, but enough to cast doubt on one that is named beside them."""
_SEVERAL_VIEWS = re.compile(
    r"\b(?:[2-9]|TWO|THREE|ZWEI|DEUX|DOS|DUE) ?(?:V|VWS?|VIEWS?|E|EB|EBENEN|INC\w*|PRO[IJY]\w*|RICHT\w*)\b"
)
_PARTED_VIEW = re.compile(
    r"(antero|postero|cranio|medio|latero)[ -]?(anterior|posterior|caudal|(lateral|medial)([ -]oblique)?)",
    re.I,
)
_JOINING_WORDS = {"AND", "OR", "WITH", "UND", "U", "ET", "EN", "E", "Y", "OG", "OCH", "&", "+", "/"}


def squash(value: str) -> str:
    """Capitals and digits only, so that case, spacing and punctuation do not matter."""
    return re.sub(r"[\W_]", "", value.upper())


def term(value: str, vocabulary: Mapping[str, str]) -> str | None:
    """The term that a value is or, as in `AP supine`, names. OTHER for other text, None for no text."""
    if not (squashed := squash(value)):
        return None
    named_in = view_in if vocabulary is VIEWS else _body_part_in if vocabulary is BODY_PARTS else None
    return vocabulary.get(squashed) or (named_in and named_in(value)) or OTHER


def words(text: str) -> list[str]:
    """Words in capitals, and the signs that join them. `p.a.` is one word."""
    undotted = re.sub(r"\b([AP])[./-] ?([AP])\b", r"\1\2", text.upper().replace("_", " "))
    return re.findall(r"\w+|[&+/]", undotted)


def _body_part_in(text: str) -> str | None:
    """The one body part that a text such as `NON GRID CHEST` names, if it names just one."""
    named = {BODY_PARTS.common[word] for word in words(text) if word in BODY_PARTS.common}
    return named.pop() if len(named) == 1 else None


def view_in(text: str) -> str | None:
    """The one view that a text such as `Chest AP supine` names.

    None if it names several, counts them (`2 views`), or joins a view to something else (`erect and lat`).
    """
    found = words(_PARTED_VIEW.sub(lambda name: squash(name[0]), text))
    places = [at for at, word in enumerate(found) if word in VIEWS.common and word not in _EVERYDAY_WORDS]
    neighbours = {word for at in places for word in found[max(at - 1, 0) : at + 2]}
    if (
        neighbours & _JOINING_WORDS
        or _HINTS_OF_A_VIEW.intersection(found)
        or _SEVERAL_VIEWS.search(" ".join(found))
    ):
        return None
    named = {VIEWS.common[found[at]] for at in places}
    if named & {"PA", "AP"}:
        named.discard("FRONTAL")
    return named.pop() if len(named) == 1 else None
