#include "topology/node/sources.h"

#include <dlfcn.h>
#include <libxml/parser.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"

/*
 * libxml2 is loaded on first use. With ICU and libstdc++ behind it, it would double the time that
 * the launcher takes to start, in every task, though only one task on each node reads XML.
 */
struct libxml {
    __typeof__(xmlNewParserCtxt) *new_parser;
    __typeof__(xmlCtxtReadIO) *read;
    __typeof__(xmlFreeParserCtxt) *free_parser;
    __typeof__(xmlFreeDoc) *free_document;
    __typeof__(xmlGetLineNo) *line_of;
};

static bool resolve(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol;
}

/* NULL if it cannot be loaded. */
static const struct libxml *libxml(void)
{
    static struct libxml xml;
    if (xml.line_of)
        return &xml;
    void *library = dlopen(PT_LIBXML_DIR "/" PT_LIBXML_SONAME, RTLD_LAZY);
    if (!library)
        library = dlopen(PT_LIBXML_SONAME, RTLD_LAZY);
    bool loaded = library && resolve(library, "xmlNewParserCtxt", &xml.new_parser) &&
                  resolve(library, "xmlCtxtReadIO", &xml.read) &&
                  resolve(library, "xmlFreeParserCtxt", &xml.free_parser) &&
                  resolve(library, "xmlFreeDoc", &xml.free_document) &&
                  resolve(library, "xmlGetLineNo", &xml.line_of);
    return loaded ? &xml : NULL;
}

enum { MAX_DEPTH = 64, MAX_ATTRIBUTES = 64, MAX_MARKUP = 1 << 18 };

static void blank(char *from, const char *end)
{
    for (; from < end; from++)
        if (*from != '\n')
            *from = ' ';
}

void pt_xml_blank_comments(char *text)
{
    for (char *end; (text = strstr(text, "<!--")) && (end = strstr(text + 4, "-->")); text = end)
        blank(text, end + 3);
}

char *pt_xml_find_tag(char *text, const char *name)
{
    size_t length = strlen(name);
    for (; (text = strchr(text, '<')); text++)
        if (!strncasecmp(text + 1, name, length) && strchr("> \t\n", text[1 + length]))
            return text;
    return NULL;
}

static int line_of(const char *text, const char *at)
{
    int line = 1;
    for (; text < at; text++)
        line += *text == '\n' && text[1];
    return line;
}

/* Leaves the root element alone in `text`, on the lines where it was, and in ASCII. */
static int isolate(char *text, const char *root, struct pt_draft *draft, struct pt_error *error)
{
    char closing[32];
    snprintf(closing, sizeof closing, "/%s", root);
    char *start = pt_xml_find_tag(text, root), *second = pt_xml_find_tag(start + 1, root);
    char *end = pt_xml_find_tag(start, closing);
    if (second) {
        draft->line = line_of(text, second);
        return pt_refuse(error, "a second <%s> starts here; keep one node's capture in a file",
                         root);
    }
    if (!end || !(end = strchr(end, '>'))) {
        draft->line = line_of(text, strchr(text, '\0'));
        return pt_refuse(error, "the XML ends before </%s>; copy the whole file again", root);
    }
    end[1] = '\0';
    blank(text, start);
    for (; start < end; start++)
        if ((unsigned char)*start > '~')
            *start = '?';
    return 0;
}

/*
 * libxml2 takes 200 bytes or more for each piece of markup, and time that is quadratic in a tag's
 * attributes. No '<' can stand inside a tag, so this count is never too low.
 */
static int check_markup(const char *text, struct pt_draft *draft, struct pt_error *error)
{
    int markup = 0, attributes = 0;
    for (const char *at = text; (at = strpbrk(at, "<=&")); at++) {
        bool attribute = *at == '=' && strchr("\"'", at[1 + strspn(at + 1, " \t\n")]);
        attributes = *at == '<' ? 0 : attributes + attribute;
        markup += *at != '=' || attribute;
        if (attributes <= MAX_ATTRIBUTES && markup <= MAX_MARKUP)
            continue;
        draft->line = line_of(text, at);
        return pt_refuse(error,
                         "there are more than %d %s, which is the limit; check that this is the "
                         "right file",
                         markup > MAX_MARKUP ? MAX_MARKUP : MAX_ATTRIBUTES,
                         markup > MAX_MARKUP ? "tags, attributes and entities"
                                             : "attributes in one tag");
    }
    return 0;
}

struct complaint {
    int line;
    bool too_deep; /* for libxml2, whose limit is above ours */
    char message[200];
};

/* The parser goes on after an error, and those that follow only mislead. */
static void keep_first(void *parser, const xmlError *found)
{
    struct complaint *first = ((xmlParserCtxt *)parser)->_private;
    if (*first->message || found->level != XML_ERR_FATAL || !found->message)
        return;
    first->line = found->line;
    first->too_deep = strstr(found->message, "Excessive depth");
    snprintf(first->message, sizeof first->message, "%.*s", (int)strcspn(found->message, "\n"),
             found->message);
}

struct supply {
    const char *text;
    const struct complaint *first;
};

/* Ends the input at the first error, since the rest may hold millions more for libxml2 to word. */
static int feed(void *context, char *buffer, int room)
{
    struct supply *supply = context;
    size_t size = *supply->first->message ? 0 : strnlen(supply->text, room);
    memcpy(buffer, supply->text, size);
    supply->text += size;
    return (int)size;
}

static int depth_of(const xmlNode *element)
{
    int depth = 0;
    for (; element->parent; element = element->parent)
        depth++;
    return depth;
}

static const xmlNode *element_from(const xmlNode *node)
{
    while (node && node->type != XML_ELEMENT_NODE)
        node = node->next;
    return node;
}

static const xmlNode *find_too_deep(const xmlNode *root)
{
    const xmlNode *at = root;
    while (at && depth_of(at) <= MAX_DEPTH)
        at = pt_xml_next(at, root);
    return at;
}

int pt_xml_read(char *text, const char *root, pt_xml_reader *read, struct pt_draft *draft,
                struct pt_error *error)
{
    if (isolate(text, root, draft, error) || check_markup(text, draft, error))
        return -1;
    const struct libxml *xml = libxml();
    if (!xml)
        return pt_fail(error, "cannot load " PT_LIBXML_SONAME "; install libxml2 on this node");
    xmlParserCtxt *parser = xml->new_parser();
    if (!parser)
        return pt_out_of_memory(error);
    struct complaint first = {0};
    parser->_private = &first;
    parser->sax->serror = (xmlStructuredErrorFunc)keep_first; /* const only since libxml2 2.12 */
    xmlDoc *document = xml->read(parser, feed, NULL, &(struct supply){text, &first}, NULL, "UTF-8",
                                 XML_PARSE_NONET | XML_PARSE_BIG_LINES);
    xml->free_parser(parser);

    const xmlNode *top = document ? element_from(document->children) : NULL;
    const xmlNode *deep = find_too_deep(top);
    if (top && !deep) {
        int status = read(top, draft, error);
        xml->free_document(document);
        return status;
    }
    draft->line = deep ? (int)xml->line_of(deep) : first.line;
    xml->free_document(document);
    if (deep || first.too_deep)
        return pt_refuse(error,
                         "elements are nested more than %d deep, which is the limit; check that "
                         "this is the right file",
                         MAX_DEPTH);
    return pt_refuse(error, "the XML is damaged (%s); mend it, or capture the node again",
                     first.message);
}

const xmlNode *pt_xml_next(const xmlNode *element, const xmlNode *top)
{
    const xmlNode *next = element_from(element->children);
    for (; !next && element != top; element = element->parent)
        next = element_from(element->next);
    return next;
}

bool pt_xml_is(const xmlNode *element, const char *name)
{
    return element->type == XML_ELEMENT_NODE && !strcasecmp((const char *)element->name, name);
}

const char *pt_xml_get(const xmlNode *element, const char *attribute)
{
    if (element->type != XML_ELEMENT_NODE)
        return "";
    for (const xmlAttr *at = element->properties; at; at = at->next)
        if (!strcasecmp((const char *)at->name, attribute) && at->children && at->children->content)
            return (const char *)at->children->content;
    return "";
}

bool pt_xml_has(const xmlNode *element, const char *attribute, const char *value)
{
    return !strcasecmp(pt_xml_get(element, attribute), value);
}

void pt_xml_visit(const xmlNode *element, struct pt_draft *draft)
{
    draft->line = (int)libxml()->line_of(element);
}

int pt_xml_refuse(const xmlNode *element, const char *attribute, const char *example,
                  struct pt_draft *draft, struct pt_error *error)
{
    pt_xml_visit(element, draft);
    return pt_refuse(error,
                     "<%.20s> has %s=\"%.60s\", which should be %s; mend it, or capture the node "
                     "again",
                     element->name, attribute, pt_xml_get(element, attribute), example);
}

static int count_enclosing(const xmlNode *a, const xmlNode *b)
{
    int depth_a = depth_of(a), depth_b = depth_of(b), depth = (int)pt_min(depth_a, depth_b);
    for (; depth_a > depth; depth_a--)
        a = a->parent;
    for (; depth_b > depth; depth_b--)
        b = b->parent;
    for (; a != b; depth--) {
        a = a->parent;
        b = b->parent;
    }
    return depth;
}

void pt_xml_measure(const struct pt_xml_places *places, struct pt_draft *draft)
{
    for (int nic = 0; nic < draft->nic_count; nic++)
        for (int gpu = 0; gpu < draft->gpu_count; gpu++)
            draft->nics[nic].nearness[gpu] = count_enclosing(places->gpus[gpu], places->nics[nic]);
}
